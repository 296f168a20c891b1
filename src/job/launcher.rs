//! The child of `mpiq run`, started with the recorder preloaded.

use super::exports::{Launch, appended};
use super::files;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::{Child, Command};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Recorder(#[from] files::Error),
    #[error("{} cannot be preloaded, as its path has a colon; set MPIQ_CACHE to another folder", .0.display())]
    ColonInPath(PathBuf),
    #[error("cannot run {}: {error}", .program.display())]
    Program { program: OsString, error: io::Error },
}

impl StartError {
    /// Those for a program are the ones that a shell gives.
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Recorder(_) | Self::ColonInPath(_) => 1,
            Self::Program { error, .. } if error.kind() == io::ErrorKind::NotFound => 127,
            Self::Program { .. } => 126,
        }
    }
}

fn add_recorder(launch: &mut Launch, warn: &mut dyn FnMut(&str)) -> Result<(), StartError> {
    let recorder = files::recorder()?;
    if let Err(refusal) = files::check_loadable(&recorder) {
        warn(&format!("the job runs without the recorder: {refusal}"));
        return Ok(());
    }
    let has = |byte| recorder.as_os_str().as_encoded_bytes().contains(&byte);
    if has(b':') {
        return Err(StartError::ColonInPath(recorder));
    }
    let preload = match (recorder.parent(), recorder.file_name()) {
        // The preload list is split at spaces, and the library path is not.
        (Some(folder), Some(name)) if has(b' ') => {
            launch.variables.push(appended("LD_LIBRARY_PATH", folder.as_os_str()));
            name
        }
        _ => recorder.as_os_str(),
    };
    // Last, so that a sanitizer's runtime stays first.
    launch.variables.push(appended("LD_PRELOAD", preload));
    launch.recorder = Some(preload.into());
    Ok(())
}

pub fn start(
    command_line: &[OsString],
    mut variables: Vec<(String, OsString)>,
    warn: &mut dyn FnMut(&str),
) -> Result<Child, StartError> {
    variables.extend(files::dll().ok().map(|dll| ("MPIQ_DLL".into(), dll.into())));
    let mut launch = Launch { command_line: command_line.into(), variables, recorder: None };
    add_recorder(&mut launch, warn)?;
    launch.export();
    let program = &launch.command_line[0];
    log::debug!("starting {:?} with {:?}", launch.command_line, launch.variables);
    let mut command = Command::new(program);
    // `mpiq run` adds no synchronisation, even inside `mpiq check`.
    command.env_remove(crate::recorder_gate::FOLDER_VARIABLE);
    command.args(&launch.command_line[1..]).envs(launch.variables);
    command.spawn().map_err(|error| StartError::Program { program: program.clone(), error })
}
