//! What a step may draw on.

use crate::error::{Error, Result};
use crate::kernels::Workers;
use crate::table::Rows;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// A model that was merged or loaded has none.
    pub rows: Option<&'a Rows<'a>>,
    pub workers: &'a Workers<'a>,
}

impl<'a> Context<'a> {
    pub fn rows(&self) -> Result<&'a Rows<'a>> {
        self.rows
            .ok_or_else(|| Error::unavailable("this solver", "it needs the rows; use \"auto\""))
    }
}
