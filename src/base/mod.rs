//! What every layer needs, and that knows nothing of GPUs, jobs or results.

mod barrier;
pub mod comment;
pub mod console;
mod credentials;
mod failure;
mod grouping;
mod host_list;
mod input_files;
mod metrics;
mod metrics_file;
mod name_list;
mod nccl_version;
mod result_file;
mod spreadsheet;
mod statistics;
mod text;
mod text_input;
mod threads;
mod verdict;

pub use self::barrier::SpinBarrier;
pub use self::credentials::without_credentials;
pub(crate) use self::failure::fail;
pub use self::failure::{Failure, Kind, Result};
pub use self::grouping::{Holders, disagreements, grouped};
pub use self::host_list::{MOST_HOSTS, compress_hosts, expand_hosts};
pub use self::input_files::{InputFile, input_files, vacated_names};
pub use self::metrics::{Gauge, Metrics};
pub use self::metrics_file::{MetricsFile, unix_seconds};
pub use self::name_list::NameList;
pub use self::nccl_version::NcclVersion;
pub use self::result_file::{ResultFile, cannot_write, is_standard_stream};
pub use self::spreadsheet::{DecimalMark, SEPARATORS, split_cells};
pub use self::statistics::{Change, Estimate, Trend, median, quantile};
pub use self::text::{
    counted, figure_text, first_few, numbers_masked, paragraphs, printable, shell_word, size_text,
    some_of, tallied, word_after,
};
pub use self::text_input::{as_text, open_text};
pub use self::threads::{in_parallel, lock};
pub use self::verdict::Verdict;
