//! The network interfaces of this process's namespace.

/// The index and name of each, or none if they cannot be listed.
pub fn list() -> Vec<(u32, Vec<u8>)> {
    let Ok(interfaces) = nix::net::if_::if_nameindex() else { return Vec::new() };
    interfaces.iter().map(|it| (it.index(), it.name().to_bytes().to_vec())).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_loopback_interface_is_listed_with_its_index() {
        assert!(super::list().contains(&(1, b"lo".into())));
    }
}
