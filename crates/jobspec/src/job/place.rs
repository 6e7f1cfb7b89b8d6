//! Where each part of a job was written, so that a problem with its document can point there.

use hcl_edit::{Span as _, structure::Attribute};
use kafila_spec::{Problem, Step};

use super::body::Nested;
use crate::diagnostics::Span;

/// Blocks that a job, a group or a service hands down to what is inside it.
const INHERITED: [&str; 5] = ["update", "restart", "reschedule", "migrate", "check_restart"];

#[derive(Clone, Debug)]
pub(super) struct Place {
    name: String,
    label: Option<String>,
    /// A block's header, or the whole of an attribute.
    span: Option<Span>,
    pub children: Vec<Place>,
}

impl Place {
    pub fn block(block: &Nested) -> Self {
        let (name, label) = (block.name.into(), block.labels.first().cloned());
        Self { name, label, span: block.header.clone(), children: Vec::new() }
    }

    pub fn attribute(attribute: &Attribute) -> Self {
        let name = attribute.key.as_str().into();
        Self { name, label: None, span: attribute.span(), children: Vec::new() }
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Puts each child called `name` in a block of its own, ahead of the other children.
    pub fn wrap(&mut self, name: &str, wrapper: &str) {
        let wrapped: Vec<_> = (self.children.extract_if(.., |child| child.name == name))
            .map(|child| Self { children: vec![child.clone()], ..child.named(wrapper) })
            .collect();
        self.children.splice(..0, wrapped);
    }

    /// The text to underline, which is within one line.
    pub fn locate(&self, problem: &Problem, text: &str) -> Option<Span> {
        let span = self.find(&problem.path.0).span.clone()?;
        let written = text.get(span.clone())?;
        // In a long script, the `${...}` that the message names is what matters.
        let named = problem.message.split('`').nth(1).filter(|named| named.starts_with("${"));
        let unescaped = |(start, _): &(usize, &str)| !written[..*start].ends_with('$');
        let (start, part) = (named.and_then(|named| written.match_indices(named).find(unescaped)))
            .unwrap_or((0, written.lines().next().unwrap_or_default()));
        Some(span.start + start..span.start + start + part.len())
    }

    /// The place that the path names, where its value was inherited from, or else the nearest.
    fn find(&self, path: &[Step]) -> &Self {
        let Some(split) = path.iter().position(|step| INHERITED.contains(&step.name.as_str()))
        else {
            return self.descend(path).last().unwrap_or(self);
        };
        let (owner, inherited) = path.split_at(split);
        let ancestors = std::iter::once(self).chain(self.descend(owner));
        // Of equally good matches this takes the last, which is the innermost.
        let candidates = ancestors.map(|ancestor| {
            let trail: Vec<_> = ancestor.descend(inherited).collect();
            (trail.len(), trail.last().copied().unwrap_or(ancestor))
        });
        candidates.max_by_key(|(matched, _)| *matched).map_or(self, |(_, place)| place)
    }

    /// The places along a path, as far as it was written.
    fn descend<'a>(&'a self, path: &[Step]) -> impl Iterator<Item = &'a Self> {
        path.iter().scan(self, |place, step| {
            let mut named = place.children.iter().filter(|child| child.name == step.name);
            *place = match step {
                Step { index: Some(index), .. } => named.nth(*index),
                Step { label: Some(_), .. } => named.rfind(|child| child.label == step.label),
                _ => named.next(),
            }?;
            Some(*place)
        })
    }
}
