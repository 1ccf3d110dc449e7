fn main() -> std::process::ExitCode {
    nccl_perf::benchmark::main(&nccl_perf::collectives::SCATTER)
}
