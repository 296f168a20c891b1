//! The part of a job that was asked for.

use super::encoding::is_default;
use super::{QueueKind, RankRanges};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    #[serde(skip_serializing_if = "is_default")]
    pub ranks: Option<RankRanges>,
    #[serde(skip_serializing_if = "is_default")]
    pub communicator: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub queue: Option<QueueKind>,
    #[serde(skip_serializing_if = "is_default")]
    pub summary: bool,
}
