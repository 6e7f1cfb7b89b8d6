//! A plan's difference from the stored job, with Nomad's marks.

use kafila_spec::{DiffKind, FieldDiff, JobDiff, ObjectDiff};

use crate::terminal::{self, Tone};

pub fn print(job: &JobDiff, verbose: bool) {
    // The fields of something new are those of the file, which the user has just written.
    let in_detail = |kind: &DiffKind| verbose || matches!(kind, DiffKind::Edited);
    line(0, &job.kind, format!("Job: {:?}", job.id));
    if in_detail(&job.kind) {
        body(1, &job.fields, &job.objects);
    }
    for group in &job.task_groups {
        line(1, &group.kind, format!("Task Group: {:?}", group.name));
        if in_detail(&group.kind) {
            body(2, &group.fields, &group.objects);
        }
        for task in group.tasks.iter().filter(|task| is_change(&task.kind)) {
            let notes: String = task.annotations.iter().map(|note| format!(" ({note})")).collect();
            line(2, &task.kind, format!("Task: {:?}{notes}", task.name));
            if in_detail(&task.kind) {
                body(3, &task.fields, &task.objects);
            }
        }
    }
}

fn body(depth: usize, fields: &[FieldDiff], objects: &[ObjectDiff]) {
    for FieldDiff { kind, name, old, new, .. } in fields {
        let value = match kind {
            DiffKind::None => continue,
            DiffKind::Added => format!("{new:?}"),
            DiffKind::Deleted => format!("{old:?}"),
            DiffKind::Edited => format!("{old:?} => {new:?}"),
        };
        line(depth, kind, format!("{name}: {value}"));
    }
    for object in objects.iter().filter(|object| is_change(&object.kind)) {
        // An unchanged name is what tells one service, check or port from the next.
        let is_name = |field: &&FieldDiff| {
            !is_change(&field.kind) && matches!(field.name.as_str(), "Name" | "Label")
        };
        let name = object.fields.iter().find(is_name).map(|name| format!(": {:?}", name.new));
        line(depth, &object.kind, format!("{}{}", object.name, name.unwrap_or_default()));
        body(depth + 1, &object.fields, &object.objects);
    }
}

fn is_change(kind: &DiffKind) -> bool {
    !matches!(kind, DiffKind::None)
}

fn line(depth: usize, kind: &DiffKind, text: String) {
    let mark = match kind {
        DiffKind::None => Tone::Plain.of("    "),
        DiffKind::Added => Tone::Good.of("+   "),
        DiffKind::Deleted => Tone::Bad.of("-   "),
        DiffKind::Edited => Tone::Wary.of("+/- "),
    };
    terminal::line(&[mark, "  ".repeat(depth).into(), text.into()]);
}
