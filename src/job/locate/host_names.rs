//! Whether names are of one host.

/// Whether two names are of one host, with or without its domain.
pub fn is_same_host(one: &str, other: &str) -> bool {
    let is_short_for = |short: &str, long: &str| long.split_once('.').is_some_and(|(first, _)| first == short);
    one == other || is_short_for(one, other) || is_short_for(other, one)
}

pub fn is_this_host(name: &str, own: &str) -> bool {
    // Only an address of this host can be bound. No packet is sent.
    let is_own_address =
        || name.parse::<std::net::IpAddr>().is_ok_and(|address| std::net::UdpSocket::bind((address, 0)).is_ok());
    is_same_host(name, own)
        || name == "localhost"
        || std::env::var("SLURMD_NODENAME").is_ok_and(|node| node == name)
        || is_own_address()
}
