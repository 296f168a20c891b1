//! A thread's Python frames, and where they belong among its native ones.

use crate::snapshot::{Frame, Local};

const EVALUATOR: &str = "_PyEval_EvalFrameDefault";

/// mpi4py's methods for Python objects. Each is made of other MPI calls than its name suggests.
const OBJECT_METHODS: &str = "send bsend ssend recv sendrecv isend ibsend issend irecv probe iprobe mprobe improbe \
    barrier bcast gather scatter allgather alltoall reduce allreduce scan exscan neighbor_allgather \
    neighbor_alltoall wait waitall waitany waitsome test testall testany testsome";

#[derive(Clone, Debug)]
pub struct ScriptFrame {
    pub frame: Frame,
    /// Native code called it, so it is the last that one native frame of the interpreter runs.
    pub is_entry: bool,
    pub locals: Vec<Local>,
}

/// For each Python frame, the index of the native frame that runs it. `interpreter` has the index
/// and function of each of the interpreter's native frames. All are innermost first.
pub fn runners(script: &[ScriptFrame], interpreter: &[(usize, Option<&str>)]) -> Vec<usize> {
    let is_evaluator = |function: Option<&str>| function.is_some_and(|name| name.starts_with(EVALUATOR));
    let evaluators: Vec<_> = interpreter.iter().filter(|(_, name)| is_evaluator(*name)).map(|(at, _)| *at).collect();
    let runs: Vec<_> = script.split_inclusive(|frame| frame.is_entry).collect();
    if runs.len() == evaluators.len() {
        return runs.iter().zip(evaluators).flat_map(|(run, index)| std::iter::repeat_n(index, run.len())).collect();
    }
    // Some builds split the evaluator into parts without names. The innermost frame is still right.
    interpreter.first().map(|&(innermost, _)| vec![innermost; script.len()]).unwrap_or_default()
}

/// The one method of mpi4py's for Python objects that a line of source calls.
pub fn object_method(source: &str) -> Option<&'static str> {
    let mut called = OBJECT_METHODS.split_whitespace().filter(|method| source.contains(&format!(".{method}(")));
    called.next().filter(|_| called.next().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_go_to_the_evaluator_that_runs_them() {
        let frame = |is_entry| ScriptFrame { frame: Frame::default(), is_entry, locals: Vec::new() };
        let script = [frame(true), frame(false), frame(true)];
        let native = [(3, None), (4, Some(EVALUATOR)), (9, Some(EVALUATOR)), (10, Some("Py_RunMain"))];
        assert_eq!(runners(&script, &native), [4, 9, 9]);
        assert_eq!(runners(&script, &native[..2]), [3, 3, 3]);
    }

    #[test]
    fn a_line_with_two_methods_names_neither() {
        assert_eq!(object_method("total = comm.allreduce(x)"), Some("allreduce"));
        assert_eq!(object_method("comm.bcast(comm.gather(x))"), None);
        assert_eq!(object_method("comm.Allreduce(x, y)"), None);
    }
}
