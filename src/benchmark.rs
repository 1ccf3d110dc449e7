//! The `main` of the eleven `*_perf` binaries.

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use crate::collectives::Collective;
use crate::failure::{Failure, Result};
use crate::options::{self, Environment, Request};
use crate::report::{Progress, Table, comment};
use crate::session::{self, Session, Wrap};
use crate::{cuda, tool, world};

pub fn main(collective: &'static Collective) -> ExitCode {
    main_with(
        collective,
        &std::env::args_os().collect::<Vec<_>>(),
        &|backend| backend,
    )
}

/// `words` is the command line, starting with the program.
pub fn main_with(collective: &'static Collective, words: &[OsString], wrap: Wrap) -> ExitCode {
    run(collective, words, wrap).unwrap_or_else(|failure| refuse(&failure))
}

fn run(collective: &'static Collective, words: &[OsString], wrap: Wrap) -> Result<ExitCode> {
    cuda::driver::avoid_link_stubs();
    let options = match options::parse(collective, words, &Environment::of_process)? {
        Request::Run(options) => *options,
        Request::Print(text) => return tool::print(&text).map(|()| ExitCode::SUCCESS),
    };
    let world = session::join(&options)?;
    let table = Box::new(Table::new(Progress::for_world(&world)));
    let verdict = Session::prepare(options, &[collective], &world, wrap)
        .and_then(|session| session.run(vec![table]));
    Ok(session::conclude(
        &world,
        verdict.unwrap_or_else(|failure| world.abort(failure)),
    ))
}

/// Reports a failure from before the processes could talk.
pub fn refuse(failure: &Failure) -> ExitCode {
    // Usually all fail alike, and the launcher ends the rest once process 0 has said why.
    if world::launched_as().is_some_and(|process| process > 0) {
        std::thread::sleep(Duration::from_millis(1500));
    }
    comment::announce(&world::host_name(), failure);
    failure.kind.exit_code().into()
}
