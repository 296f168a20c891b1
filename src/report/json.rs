//! The diagnosis as JSON. A snapshot is its own JSON report.

use super::{advice, names, notes, scopes, story, threads};
use crate::analysis::{
    Detail, Diagnosis, Doubt, Finding, FindingKind, FunctionVariables, Parting, Role, State, Verdict,
};
use crate::snapshot::RankRanges;
use crate::snapshot::{FORMAT, Frame, Snapshot};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use std::io::{self, Write};

pub fn write(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    writeln!(out)
}

#[derive(Serialize)]
pub struct Why<'a> {
    format: u32,
    verdict: Verdict,
    #[serde(serialize_with = "findings")]
    findings: &'a Diagnosis<'a>,
    summary: String,
    size: u32,
    partial: bool,
    unread: &'a RankRanges,
    doubts: Vec<DoubtJson<'a>>,
    notes: Vec<String>,
    groups: Vec<Group<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parting: Option<&'a Parting<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    locals: &'a [FunctionVariables<'a>],
}

#[derive(Serialize)]
struct DoubtJson<'a> {
    kind: Doubt,
    ranks: &'a RankRanges,
}

#[derive(Serialize)]
struct Group<'a> {
    ranks: &'a RankRanges,
    role: Role,
    state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    site: Option<&'a Frame>,
    #[serde(skip_serializing_if = "Option::is_none")]
    library_call: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    doing: Option<String>,
}

#[derive(Serialize)]
struct FindingJson<'a> {
    kind: FindingKind,
    ranks: &'a [u32],
    victims: &'a [u32],
    message: String,
    advice: &'static str,
    #[serde(flatten)]
    detail: Value,
}

impl<'a> Why<'a> {
    pub fn new(diagnosis: &'a Diagnosis<'a>) -> Self {
        let groups = diagnosis.overview.classes.iter().map(|class| Group {
            ranks: &class.ranks,
            role: class.role,
            state: class.state,
            call: class.call.map(|call| &**call),
            site: class.site,
            library_call: class.library_call.map(names::short),
            doing: class.outside.and_then(|thread| threads::doing(diagnosis.snapshot, thread)),
        });
        Self {
            format: FORMAT,
            verdict: diagnosis.verdict,
            findings: diagnosis,
            summary: story::headline(diagnosis),
            size: diagnosis.size,
            partial: diagnosis.is_partial,
            unread: &diagnosis.unread,
            doubts: diagnosis.doubts.iter().map(|(kind, ranks)| DoubtJson { kind: *kind, ranks }).collect(),
            notes: notes::of_diagnosis(diagnosis),
            groups: groups.collect(),
            parting: diagnosis.parting.as_ref(),
            locals: &diagnosis.variables,
        }
    }
}

/// One at a time, as there may be a finding for every rank.
fn findings<S: Serializer>(diagnosis: &&Diagnosis, out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(diagnosis.findings.iter().map(|finding| FindingJson {
        kind: finding.kind,
        ranks: &finding.ranks,
        victims: &finding.victims,
        message: story::summary(diagnosis, finding),
        advice: advice::of(diagnosis, finding),
        detail: detail(diagnosis.snapshot, finding),
    }))
}

fn detail(snapshot: &Snapshot, finding: &Finding) -> Value {
    let scope = |scope| scopes::name(snapshot, scope);
    match &finding.detail {
        Detail::None | Detail::Apart => json!({}),
        Detail::NearMiss(miss) => json!({
            "sent": {"rank": miss.sender, "tag": miss.tag, "communicator": scope(miss.sent_on)},
            "wanted": {"rank": miss.receiver, "tag": miss.receive.tag, "communicator": scope(miss.received_on)},
        }),
        Detail::Elsewhere { call } => json!({"call": call}),
        Detail::Missing { scope: on, call } => json!({"call": call, "communicator": scope(on)}),
        Detail::Mismatch { scope: on, callers, .. } => {
            let calls = callers
                .iter()
                .map(|callers| json!({"call": callers.call, "root": callers.root, "ranks": callers.ranks}));
            json!({"calls": calls.collect::<Vec<_>>(), "communicator": scope(on)})
        }
    }
}
