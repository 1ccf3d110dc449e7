//! `NCCL_TESTS_SPLIT`: which group each process is in.

use super::values::whole;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    And(usize),
    Or(usize),
    Mod(usize),
    Div(usize),
    /// This process's group, as a scan has chosen it.
    Given(usize),
}

impl Split {
    pub fn parse(text: &str) -> Result<Self, String> {
        let upper = text.trim().to_ascii_uppercase();
        let operations = [
            ("AND", "&", Self::And as fn(usize) -> Self),
            ("OR", "|", Self::Or),
            ("MOD", "%", Self::Mod),
            ("DIV", "/", Self::Div),
        ];
        let found = operations.into_iter().find_map(|(word, sign, split)| {
            Some((
                upper.strip_prefix(word).or(upper.strip_prefix(sign))?,
                split,
            ))
        });
        let (value, split) =
            found.ok_or("expected AND, OR, MOD or DIV (or & | % /) and a number, as in MOD 8")?;
        match split(whole(value)?) {
            Self::Mod(0) | Self::Div(0) => Err("cannot divide by 0".into()),
            split => Ok(split),
        }
    }

    /// Always hexadecimal, with or without `0x`.
    pub fn parse_mask(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_ascii_lowercase();
        let mask = usize::from_str_radix(lower.strip_prefix("0x").unwrap_or(&lower), 16);
        mask.map(Self::And)
            .map_err(|_| "expected a hexadecimal number, as in 0x7".into())
    }

    pub fn group_of(self, process: usize) -> usize {
        match self {
            Self::And(value) => process & value,
            Self::Or(value) => process | value,
            Self::Mod(value) => process % value,
            Self::Div(value) => process / value,
            Self::Given(group) => group,
        }
    }
}
