//! The cells that a merge holds, one for each column.

use crate::record::Op;
use crate::systems::lake::rows::{Cell, cell};

pub fn set(held: &mut Vec<u8>, cell: Cell) {
    held.clear();
    cell.write(held);
}

/// Makes `held` the cells of `row`, or NULLs if that is empty.
pub fn set_all(held: &mut [Vec<u8>], row: &[u8]) {
    let mut cells = cell::all(row);
    for held in held {
        set(held, cells.next().unwrap_or(Cell::Null));
    }
}

pub fn op_of(is_deleted: bool) -> Op {
    if is_deleted { Op::Delete } else { Op::Insert }
}
