//! What happened in a run, line by line.

use std::collections::BTreeSet;

use crate::Time;
use crate::simulation::cloud::lambda::Invocation;
use crate::simulation::report::describe;

/// How a line begins that says which part of the story has come.
pub(crate) const HEADING: &str = "== ";
/// The most lines of a short timeline.
const MAX_SHORT_LINES: usize = 150;
const MAX_SHORT_LINE_BYTES: usize = 400;

pub(crate) struct Line {
    pub at: Time,
    pub by: Invocation,
    pub text: String,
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

impl Timeline {
    pub(crate) fn whole(&self) -> String {
        self.render(self.lines.iter(), usize::MAX)
    }

    /// The lines about the first id that `failure` names, with how their invocations began and which faults struck
    /// those. If it names none, these are the last lines.
    pub(crate) fn leading_to(&self, failure: &str) -> String {
        let changes = || self.lines.iter().filter(|line| !line.text.starts_with(describe::READS));
        let is_about = |line: &Line, id: &str| words(&line.text).any(|word| word == id);
        let is_id = |word: &&str| word.contains(char::is_alphabetic) && word.contains(char::is_numeric);
        let subject = words(failure).filter(is_id).find(|id| changes().any(|line| is_about(line, id)));
        let is_wanted = |line: &&Line| subject.is_none_or(|id| is_about(line, id));

        let involved = BTreeSet::from_iter(changes().filter(is_wanted).map(|line| line.by.number));
        let is_context = |line: &Line| {
            let is_of_note = ["begins", "fault"].iter().any(|start| line.text.starts_with(start));
            line.text.starts_with(HEADING) || (is_of_note && involved.contains(&line.by.number))
        };
        let lines = Vec::from_iter(changes().filter(|line| is_wanted(line) || is_context(line)));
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
