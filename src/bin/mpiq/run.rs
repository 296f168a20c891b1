//! What `mpiq run` says and saves. Standard output is the job's, so all of it goes to standard error.

use crate::{flags, output, source, starter};
use mpiq::internal::analysis::{Diagnosis, Verdict};
use mpiq::internal::job::RemoteOptions;
use mpiq::internal::job::run::{Observer, Options};
use mpiq::internal::report::{json, why};
use mpiq::internal::snapshot::Rank;
use std::io;
use std::path::PathBuf;

pub fn run(flags: flags::Run) -> u8 {
    let options = Options {
        command_line: flags.command_line.clone(),
        hang_after: flags.hang_after,
        interval: source::DEFAULT_INTERVAL,
        keep: flags.keep,
        hold: flags.hold,
        remote: RemoteOptions { progress: |_, _| {}, ..source::remote(&flags.nodes) },
    };
    mpiq::internal::job::run::run(&options, &mut Reporter(flags)).unwrap_or_else(|(status, reason)| {
        output::complain(&reason);
        status
    })
}

struct Reporter(flags::Run);

impl Observer for Reporter {
    fn is_being_debugged(&self) -> bool {
        starter::is_being_debugged()
    }

    fn spawned(&mut self, ranks: &[Rank]) {
        starter::spawned(ranks);
        if self.0.hold {
            output::complain(&format!(
                "{} ranks are held after MPI_Init; `mpiq release {}` lets them go",
                ranks.len(),
                std::process::id()
            ));
        }
    }

    fn warn(&mut self, warning: &str) {
        output::complain(warning);
    }

    fn aborting(&mut self, reason: &str) {
        starter::aborting(reason);
    }

    fn diagnosed(&mut self, diagnosis: &Diagnosis, will_end_job: bool) {
        output::complain(&format!("no progress for {} s", self.0.hang_after.as_secs_f64()));
        let _ = why::write(&mut io::stderr().lock(), diagnosis, output::style(&console::Term::stderr()));
        let default = (diagnosis.verdict == Verdict::Deadlock)
            .then(|| PathBuf::from(format!("mpiq-{}.json", std::process::id())));
        if let Some(path) = self.0.save.clone().or(default) {
            output::complain(&match output::save(Some(&path), |out| json::write(out, diagnosis.snapshot)) {
                Ok(()) => format!("saved a snapshot; `mpiq why {0}` and `mpiq dump {0}` read it", path.display()),
                Err(error) => format!("{error:#}"),
            });
        }
        output::complain(if will_end_job { "ending the job" } else { "the job runs on" });
    }
}
