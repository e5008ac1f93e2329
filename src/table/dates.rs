//! The dates of `on`, which spans of time are measured over.

use super::{Field, Table};
use crate::error::{Error, Result, zeros};
use crate::kernels::{TwoWordVec, Workers};

impl Table<'_> {
    /// In days. A gap is NaN, or an error unless `allow_gaps`.
    pub(crate) fn read_dates(&self, allow_gaps: bool, workers: &Workers) -> Result<TwoWordVec> {
        if !matches!(self.fields[..], [Field::Date | Field::Duration | Field::Empty]) {
            let message = "on must be one column of dates or of durations; convert it with \
                 pd.to_datetime, which for numbers needs their unit or format, as in unit=\"s\" or \
                 format=\"%Y%m%d\". A window or a halflife then follows the dates if it is a span, as in \
                 \"90d\"; a number counts rows";
            return Err(Error::Mismatch(message.into()));
        }
        let mut dates = TwoWordVec { hi: self.copy_column(0, workers)?, lo: zeros(self.rows())? };
        self.read_low_words(0..self.rows(), 0, &dates.hi, &mut dates.lo);
        for row in (0..self.rows()).filter(|&row| !dates.hi[row].is_finite()) {
            self.inspect_row("on", row, allow_gaps)?;
        }
        Ok(dates)
    }
}
