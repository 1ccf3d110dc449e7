//! The eleven `*_perf` binaries.

use std::ffi::OsString;
use std::process::ExitCode;

use crate::base::{Result, Verdict, fail};
use crate::options::{Arguments, Assumptions, Environment};
use crate::os::environment;
use crate::session::output::{LiveTable, shared};
use crate::session::{self, Session, Style};
use crate::{collectives, cuda};

/// The `main` of one collective's benchmark. `words` is the command line, starting with the program.
pub fn benchmark(collective: &str, words: impl IntoIterator<Item = OsString>) -> ExitCode {
    run(collective, &Vec::from_iter(words))
        .unwrap_or_else(|failure| Style::NcclTests.refuse(failure))
}

fn run(name: &str, words: &[OsString]) -> Result<ExitCode> {
    cuda::avoid_link_stubs();
    let Some(collective) = collectives::named(name) else {
        fail!(Usage, "no collective is called {name}");
    };
    let Some(mut arguments) = Arguments::of_benchmark(name, words)? else {
        return Ok(ExitCode::SUCCESS);
    };
    arguments
        .launch
        .set_aside([&arguments.output.csv, &arguments.output.json])?;
    let environment = Environment::read(&[collective], &environment::text)?;
    let options = arguments.resolve(Assumptions::default(), words, &environment)?;
    session::in_measuring_job(&options, |world| {
        let session = Session::prepare(options.clone(), &[collective], world)?;
        let memory_use = session.measure(vec![shared(LiveTable::new(world))])?;
        session.finish(memory_use, Verdict::DONE)
    })
}
