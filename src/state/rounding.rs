//! How much of a column may be no more than rounding.

use super::Moments;

/// Moments hold about 30 digits of squares, so they can't tell a combination of columns that is
/// smaller than this, relative to its terms, from zero.
pub const RESOLUTION: f64 = 7e-15;

/// The norm of the error that rounding may have left in a column, or in a sum of columns.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rounding {
    /// From the dtype that it came in.
    pub own: f64,
    /// Had the same values come as float64. It is never the larger.
    pub as_float64: f64,
}

impl Rounding {
    pub fn at_least(self, floor: f64) -> Self {
        Self { own: self.own.max(floor), as_float64: self.as_float64.max(floor) }
    }

    /// That of this column plus `factor` times another.
    pub fn plus(self, factor: f64, other: Self) -> Self {
        Self {
            own: self.own + factor * other.own,
            as_float64: self.as_float64 + factor * other.as_float64,
        }
    }
}

impl Moments {
    pub fn rounding(&self, column: usize, centred: bool) -> Rounding {
        /// What the total weight's own rounding can hide of the lighter rows.
        const HIDDEN: f64 = 1e-15;
        let mut weight = self.weight.hi;
        if centred {
            // A row that outweighs all the rest is the mean, and its rounding is centred away.
            let others = (self.weight - self.heaviest).hi.max(0.0) + HIDDEN * weight;
            weight = weight.min(2.0 * others);
        }
        let size = self.squares(column).sqrt().hypot(self.means[column].hi * weight.sqrt());
        let epsilon = self.epsilons[column];
        Rounding { own: epsilon * size, as_float64: epsilon.min(f64::EPSILON) * size }
    }
}
