//! Which transports NCCL used, from its own log.

use std::collections::BTreeSet;

/// The transports of the connections in a log written with `NCCL_DEBUG=INFO` and the subsystem
/// `INIT`, in words. `None` if it shows no connection, as with one rank.
pub fn used(log: &str) -> Option<String> {
    let is_connection = |line: &&str| line.contains("NCCL INFO") && line.contains(" -> ");
    let routes = log
        .lines()
        .filter(is_connection)
        .filter_map(|line| line.split_once(" via "));
    let names: BTreeSet<_> = routes.filter_map(|(_, route)| name(route)).collect();
    (!names.is_empty()).then(|| Vec::from_iter(names).join(" and "))
}

fn name(route: &str) -> Option<String> {
    let mut parts = route.trim().split('/');
    Some(match (parts.next()?, parts.next()) {
        ("P2P", _) if route.contains("MNNVL") => "multi-node NVLink".into(),
        ("P2P", _) => "peer-to-peer (NVLink or PCIe)".into(),
        ("SHM" | "direct shared memory", _) => "host shared memory".into(),
        ("NET", Some("Socket")) => "TCP sockets".into(),
        ("NET", Some(network)) if route.contains("GDRDMA") => {
            format!("{network} with GPUDirect RDMA")
        }
        ("NET", Some(network)) => format!("{network} without GPUDirect RDMA"),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::used;

    #[test]
    fn a_fall_back_to_sockets_is_seen() {
        let log = |routes: &[&str]| {
            let line =
                |route| format!("n:1:2 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] via {route}\n");
            used(&routes.iter().map(line).collect::<String>())
        };
        let mixed = log(&["P2P/CUMEM", "NET/Socket/0", "P2P/IPC"]).unwrap();
        assert_eq!(mixed, "TCP sockets and peer-to-peer (NVLink or PCIe)");
        assert_eq!(
            log(&["NET/IB/3(1)/GDRDMA"]).unwrap(),
            "IB with GPUDirect RDMA"
        );
        assert_eq!(
            log(&["direct shared memory"]).unwrap(),
            "host shared memory"
        );
        assert_eq!(log(&[]), None);
    }
}
