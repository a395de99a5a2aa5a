//! Each operation has its own fields, and no others.

use crate::ledger::{Body, MAIN, Operation};

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Never,
    Optional,
    Always,
}

pub fn check_fields(body: &Body, first: bool) -> Result<(), String> {
    use Operation::*;
    use Presence::{Always, Never, Optional};
    let operation = body.operation;
    let is = |operations: &[Operation]| operations.contains(&operation);
    if !(if first { is(&[Create, Append]) } else { operation != Create }) {
        return Err(format!("{operation} can't stand at this place in the ledger"));
    }
    if (first || is(&[Publish, CreateTag, DeleteTag, Reclaim, SetKeys, SetRetention]))
        && body.branch != MAIN
    {
        return Err(format!("this {operation} must be on the branch {MAIN}"));
    }
    let only_if = |condition, presence| if condition { presence } else { Never };
    let fields = [
        ("settings", body.settings.is_some(), only_if(first, Always)),
        ("schema", body.schema.is_some(), only_if(first || is(&[Alter]), Always)),
        (
            "keys",
            !body.keys.is_empty(),
            if is(&[SetKeys]) { Always } else { only_if(first, Optional) },
        ),
        ("add", !body.add.is_empty(), only_if(is(&[Append, Overwrite]), Optional)),
        (
            "idempotency",
            body.idempotency.is_some(),
            only_if(is(&[Append, Overwrite, Delete, Update, Alter]), Optional),
        ),
        ("inputs", !body.inputs.is_empty(), only_if(is(&[Append, Overwrite]), Optional)),
        (
            "replace",
            !body.replace.is_empty(),
            match is(&[Compact, Delete, Update, Revert]) {
                true => Always,
                false => only_if(is(&[Salvage, Overwrite]), Optional),
            },
        ),
        ("sorted_by", !body.sorted_by.is_empty(), only_if(is(&[Compact]), Optional)),
        ("reclaim", !body.reclaim.is_empty(), only_if(is(&[Reclaim]), Always)),
        ("lost", body.lost, only_if(is(&[Reclaim]), Optional)),
        ("updated", body.updated.is_some(), only_if(is(&[Update]), Always)),
        ("reverts", body.reverts.is_some(), only_if(is(&[Revert]), Always)),
        (
            "retention_seconds",
            body.retention_seconds.is_some(),
            only_if(is(&[SetRetention]), Always),
        ),
        ("name", body.name.is_some(), only_if(is(&[Publish, CreateTag, DeleteTag]), Always)),
        (
            "target",
            body.target.is_some(),
            only_if(is(&[Rollback, CreateBranch, Publish, CreateTag]), Always),
        ),
    ];
    for (name, present, rule) in fields {
        match (present, rule) {
            (false, Always) => return Err(format!("this {operation} lacks the field {name:?}")),
            (true, Never) => return Err(format!("this {operation} can't have the field {name:?}")),
            _ => {}
        }
    }
    Ok(())
}
