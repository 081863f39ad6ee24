//! What happened in a run, line by line.

use std::collections::{BTreeMap, BTreeSet};

use crate::Time;
use crate::simulation::cloud::lambda::Invocation;
use crate::simulation::report::describe;

/// How a line begins that says which part of the story has come.
pub(crate) const HEADING: &str = "== ";
/// How a line begins that tells of a throttled call.
pub(crate) const THROTTLED: &str = "is throttled";
/// The most lines of a short timeline.
const MAX_SHORT_LINES: usize = 150;
const MAX_SHORT_LINE_BYTES: usize = 400;

pub(crate) struct Line {
    pub at: Time,
    pub by: Invocation,
    pub text: String,
}

impl Line {
    fn is_noise(&self) -> bool {
        [describe::READS, THROTTLED].iter().any(|start| self.text.starts_with(start))
    }
}

#[derive(Default)]
pub(crate) struct Timeline {
    pub lines: Vec<Line>,
    /// Internal ids, each with the name that is shown in its place.
    pub names: Vec<(String, String)>,
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c))
}

/// The wanted lines. With each go the heading above it, how its invocation began, and any fault that struck that
/// invocation just before or just after it.
fn with_context<'a>(lines: &[&'a Line], is_wanted: impl Fn(&Line) -> bool) -> Vec<&'a Line> {
    let mut kept = BTreeSet::new();
    let mut heading = None;
    let (mut beginnings, mut latest) = (BTreeMap::new(), BTreeMap::new());
    let is_fault = |index: &usize| lines[*index].text.starts_with("fault");
    for (index, line) in lines.iter().enumerate() {
        let beginning = *beginnings.entry(line.by.number).or_insert(index);
        let before = latest.insert(line.by.number, index);
        if line.text.starts_with(HEADING) {
            heading = Some(index);
        } else if is_wanted(line) {
            kept.extend([Some(index), Some(beginning), heading, before.filter(is_fault)].into_iter().flatten());
        } else if is_fault(&index) && before.is_some_and(|before| is_wanted(lines[before])) {
            kept.insert(index);
        }
    }
    kept.into_iter().map(|index| lines[index]).collect()
}

impl Timeline {
    pub(crate) fn whole(&self) -> String {
        self.render(self.lines.iter(), usize::MAX)
    }

    /// The lines about the first id that `failure` names, with their context. If it names none, these are the last
    /// lines.
    pub(crate) fn leading_to(&self, failure: &str) -> String {
        let changes = Vec::from_iter(self.lines.iter().filter(|line| !line.is_noise()));
        let is_about = |line: &Line, id: &str| words(&line.text).any(|word| word == id);
        let is_id = |word: &&str| word.contains(char::is_alphabetic) && word.contains(char::is_numeric);
        let subject = words(failure).filter(is_id).find(|id| changes.iter().any(|line| is_about(line, id)));

        let lines = with_context(&changes, |line| subject.is_none_or(|id| is_about(line, id)));
        let left_out = lines.len().saturating_sub(MAX_SHORT_LINES);
        let title = subject.map_or("What happened last".into(), |id| format!("What happened to {id}"));
        let earlier = if left_out > 0 { format!(", after {left_out} earlier lines") } else { String::new() };
        format!("{title}{earlier}:\n{}", self.render(lines.into_iter().skip(left_out), MAX_SHORT_LINE_BYTES))
    }

    fn render<'a>(&self, lines: impl Iterator<Item = &'a Line>, most_bytes: usize) -> String {
        let show = |Line { at, by, text }: &Line| {
            let text = self.names.iter().fold(text.clone(), |text, (id, name)| text.replace(id, name));
            format!("{:>13}  {by:<16} {}\n", describe::time(*at), describe::shortened(&text, most_bytes))
        };
        lines.map(show).collect()
    }
}
