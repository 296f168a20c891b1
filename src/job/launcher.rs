//! The child of `mpiq run`, started with the recorder preloaded.

use super::exports::{Launch, appended};
use super::files;
use std::ffi::OsString;
use std::process::{Child, Command};

fn add_recorder(launch: &mut Launch, warn: &mut dyn FnMut(&str)) -> Result<(), String> {
    let recorder = files::recorder()?;
    let has = |byte| recorder.as_os_str().as_encoded_bytes().contains(&byte);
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
            launch.variables.push(appended("LD_LIBRARY_PATH", folder.as_os_str()));
            launch.recorder = Some(name.into());
        }
        _ => launch.recorder = Some(recorder.as_os_str().into()),
    }
    // Last, so that a sanitizer's runtime stays first.
    launch.variables.extend(launch.recorder.as_deref().map(|recorder| appended("LD_PRELOAD", recorder)));
    Ok(())
}

pub fn start(
    command_line: &[OsString],
    mut variables: Vec<(String, OsString)>,
    warn: &mut dyn FnMut(&str),
) -> Result<Child, (u8, String)> {
    variables.extend(files::dll().ok().map(|dll| ("MPIQ_DLL".into(), dll.into())));
    let mut launch = Launch { command_line: command_line.into(), variables, recorder: None };
    add_recorder(&mut launch, warn).map_err(|error| (1, error))?;
    launch.export();
    let program = &launch.command_line[0];
    log::debug!("starting {:?} with {:?}", launch.command_line, launch.variables);
    let mut command = Command::new(program);
    // `mpiq run` adds no synchronisation, even inside `mpiq check`.
    command.env_remove(crate::recorder_gate::FOLDER_VARIABLE);
    command.args(&launch.command_line[1..]).envs(launch.variables).spawn().map_err(|error| {
        // The statuses that a shell gives.
        (
            if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 },
            format!("cannot run {}: {error}", program.display()),
        )
    })
}
