//! What a finished job left behind, and what the tests ask of it.

use std::time::Duration;

/// What a run may take beyond its deadline.
const GRACE: Duration = Duration::from_secs(5);

pub fn rows(stdout: &str) -> Vec<Vec<&str>> {
    let lines = stdout.lines().map(|line| line.split_whitespace().collect());
    let is_row = |row: &Vec<&str>| row.len() >= 12 && row[0].parse::<u64>().is_ok();
    lines.filter(is_row).collect()
}

pub struct Outcome {
    /// In the order started; `None` for one ended by a signal.
    pub codes: Vec<Option<i32>>,
    /// From the call to `Job::finish`.
    pub took: Duration,
    pub stdout: String,
    pub stderr: String,
    pub csv: String,
    pub json: String,
}

impl Outcome {
    pub fn rows(&self) -> Vec<Vec<&str>> {
        rows(&self.stdout)
    }

    /// The words of each line in the list of devices.
    pub fn devices(&self) -> Vec<Vec<&str>> {
        let lines = self
            .stdout
            .lines()
            .filter(|line| line.starts_with("#  Rank"));
        lines
            .map(|line| line.split_whitespace().collect())
            .collect()
    }

    pub fn footers(&self) -> usize {
        self.stdout.matches("# Avg bus bandwidth").count()
    }

    /// One column of the CSV file.
    pub fn column(&self, name: &str) -> Vec<&str> {
        let mut lines = self
            .csv
            .lines()
            .map(|line| line.split(',').collect::<Vec<_>>());
        let index = lines.next().unwrap().iter().position(|&head| head == name);
        lines.map(|cells| cells[index.unwrap()]).collect()
    }

    #[track_caller]
    pub fn assert_jobs(&self, jobs: usize, ranks: usize) -> &Self {
        assert!(self.codes.iter().all(|&code| code == Some(0)));
        assert_eq!((self.footers(), self.devices().len()), (jobs, jobs * ranks));
        assert_eq!(self.stdout.matches("values : 0 OK").count(), jobs);
        assert!(!self.rows().is_empty());
        self
    }

    #[track_caller]
    pub fn assert_one_job(&self, ranks: usize) -> &Self {
        self.assert_jobs(1, ranks)
    }

    /// Every process that was not killed exits with `code`.
    #[track_caller]
    pub fn assert_exit(&self, code: i32) -> &Self {
        assert!(self.codes.contains(&Some(code)));
        assert!(self.codes.iter().flatten().all(|&other| other == code));
        self
    }

    #[track_caller]
    pub fn assert_says(&self, words: &str) -> &Self {
        assert!(self.stderr.contains(words), "no `{words}`");
        self
    }

    /// The run has one cause, which holds `words`.
    #[track_caller]
    pub fn assert_cause(&self, words: &str) -> &Self {
        assert_eq!(self.stderr.matches("# error:").count(), 1);
        assert_eq!(self.stdout.matches(": Test ").count(), 1);
        self.assert_says(words)
    }

    #[track_caller]
    pub fn assert_within(&self, deadline_seconds: u64) -> &Self {
        let allowed = Duration::from_secs(deadline_seconds) + GRACE;
        assert!(self.took < allowed, "took {:?}", self.took);
        self
    }

    /// Each row that was printed has its two whole lines in the CSV file.
    #[track_caller]
    pub fn assert_rows_kept(&self) -> &Self {
        assert!(self.csv.ends_with('\n') && !self.rows().is_empty());
        assert!(self.column("planned_rows").len() >= 2 * self.rows().len());
        self
    }
}
