//! The child of `mpiq run`: started with the recorder preloaded, and given our signals.

use super::files;
use crate::observe::environment::JOB_VARIABLE;
use goblin::elf::Elf;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use std::ffi::{OsStr, OsString, c_int, c_void};
use std::path::Path;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicI32, Ordering};

const FORWARDED: [Signal; 7] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
];

static CHILD: AtomicI32 = AtomicI32::new(0);

fn appended(name: &str, value: &OsStr) -> OsString {
    let existing = std::env::var_os(name).filter(|existing| !existing.is_empty());
    Vec::from_iter(existing.as_deref().into_iter().chain([value])).join(OsStr::new(":"))
}

fn variables(mark: &str, hold: bool, warn: &mut dyn FnMut(&str)) -> Result<Vec<(&'static str, OsString)>, String> {
    let recorder = files::recorder()?;
    let has = |byte| recorder.as_os_str().as_encoded_bytes().contains(&byte);
    let mut variables = vec![(JOB_VARIABLE, mark.into()), ("MPIQ_HOLD", if hold { "1" } else { "0" }.into())];
    match (recorder.parent(), recorder.file_name()) {
        _ if let Some(refusal) = files::refusal_to_load(&recorder) => {
            warn(&format!("the job runs without the recorder: {refusal}"))
        }
        _ if has(b':') => {
            return Err(format!(
                "{} cannot be preloaded, as its path has a colon; set MPIQ_CACHE to another folder",
                recorder.display()
            ));
        }
        // The preload list is split at spaces, and the library path is not.
        (Some(folder), Some(name)) if has(b' ') => {
            variables.extend([
                ("LD_LIBRARY_PATH", appended("LD_LIBRARY_PATH", folder.as_os_str())),
                ("LD_PRELOAD", appended("LD_PRELOAD", name)),
            ]);
        }
        // Last, so that a sanitizer's runtime stays first.
        _ => variables.push(("LD_PRELOAD", appended("LD_PRELOAD", recorder.as_os_str()))),
    }
    variables.extend(files::dll().ok().map(|dll| ("MPIQ_DLL", dll.into())));
    Ok(variables)
}

/// Open MPI's launcher, unlike the others, gives remote ranks only the variables it is told to.
fn needs_exports(program: &Path) -> bool {
    let is_launcher = program.file_name().is_some_and(|name| {
        ["mpirun", "mpiexec", "orterun"].iter().any(|known| name.to_string_lossy().starts_with(known))
    });
    let links_open_mpi = || {
        let file = std::fs::read(files::on_path(program)?).ok()?;
        Some(Elf::parse(&file).ok()?.libraries.iter().any(|library| library.starts_with("libopen-")))
    };
    is_launcher && links_open_mpi() == Some(true)
}

pub fn start(
    command_line: &[OsString],
    mark: &str,
    hold: bool,
    warn: &mut dyn FnMut(&str),
) -> Result<Child, (u8, String)> {
    let mut variables = variables(mark, hold, warn).map_err(|error| (1, error))?;
    let (program, mut arguments) = (&command_line[0], command_line[1..].to_vec());
    if needs_exports(Path::new(program)) {
        const LIST: &str = "OMPI_MCA_mca_base_env_list";
        // The two ways to name variables may not be mixed.
        if let Some(mut list) = std::env::var_os(LIST) {
            variables.iter().for_each(|(name, _)| list.push(format!(";{name}")));
            variables.push((LIST, list));
        } else if !arguments.iter().any(|argument| argument == "mca_base_env_list") {
            let exports: Vec<OsString> = variables.iter().flat_map(|(name, _)| ["-x".into(), name.into()]).collect();
            // Each program of a job, after a colon, has its own.
            arguments = arguments
                .split_inclusive(|argument| argument == ":")
                .flat_map(|part| [&exports, part].concat())
                .collect();
        }
    }
    let child = Command::new(program).args(arguments).envs(variables).spawn().map_err(|error| {
        // The statuses that a shell gives.
        (
            if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 },
            format!("cannot run {}: {error}", program.display()),
        )
    })?;
    CHILD.store(child.id() as i32, Ordering::Relaxed);
    for signal in FORWARDED {
        // SAFETY: the handler makes one call, which is safe in a signal handler.
        let _ = unsafe {
            sigaction(signal, &SigAction::new(SigHandler::SigAction(forward), SaFlags::SA_RESTART, SigSet::empty()))
        };
    }
    Ok(child)
}

/// Call once the child has been waited for, when its pid may become another process's.
pub fn stop_forwarding() {
    CHILD.store(0, Ordering::Relaxed);
}

extern "C" fn forward(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    let child = CHILD.load(Ordering::Relaxed);
    // SAFETY: the kernel passes a valid `info`. A key pressed at the terminal has reached the child
    // already, and a second Ctrl-C would mean more to it than the first.
    unsafe {
        if child > 0 && ((*info).si_code != libc::SI_KERNEL || signal == libc::SIGHUP) {
            libc::kill(child, signal);
        }
    }
}
