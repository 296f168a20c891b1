//! What is at the other end of a process's socket.

use procfs::process::Process;

/// The peer's address, or the socket's own if it has no peer. `link` is as /proc has it: `socket:[inode]`.
pub fn address(pid: u32, link: &str) -> Option<String> {
    let inode: u64 = link.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()?;
    let process = Process::new(pid as i32).ok()?;
    let tcp = [Process::tcp, Process::tcp6].into_iter().flat_map(|table| table(&process)).flatten();
    let udp = [Process::udp, Process::udp6].into_iter().flat_map(|table| table(&process)).flatten();
    let mut internet = tcp
        .map(|socket| (socket.inode, socket.local_address, socket.remote_address))
        .chain(udp.map(|socket| (socket.inode, socket.local_address, socket.remote_address)));
    if let Some((_, local, remote)) = internet.find(|(own, ..)| *own == inode) {
        return Some(if remote.port() == 0 { local } else { remote }.to_string());
    }
    let path = process.unix().ok()?.into_iter().find(|socket| socket.inode == inode)?.path?;
    Some(path.display().to_string())
}
