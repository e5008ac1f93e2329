//! Where the mean loss and its derivatives come from, and what is known of them at a point.

use super::context::Context;
use super::coordinates::Coordinates;
use super::loss::Loss;
use super::point::{FinePoint, Point};
use crate::error::Result;
use crate::kernels::{TwoWord, TwoWordVec};

pub trait Source: Sized + Send + Sync + 'static {
    type Loss: Loss;
    /// What it keeps of a point between calls.
    type Cache: Default + Send + Sync;
    const READS_ROWS: bool;

    fn loss(&self) -> &Self::Loss;

    /// Writes the mean loss and its gradient, without the penalty.
    fn evaluate(
        &self,
        coordinates: &Coordinates,
        at: &mut Position<Self>,
        cx: Context,
    ) -> Result<()>;

    /// Writes the Hessian of squared loss times `direction`. It bounds that of any other loss.
    fn hessian_times(
        &self,
        coordinates: &Coordinates,
        direction: &Point,
        out: &mut Point,
        cx: Context,
    ) -> Result<()>;
}

/// One target's point, and what is known of the objective there.
pub struct Position<S: Source> {
    pub target: usize,
    pub point: Point,
    /// What `point` leaves out of one that a step worked out in two words. Other steps keep it 0.
    pub(super) low_words: Point,
    /// Of the smooth part: all but the L1 penalty and the bounds. A sum adds its multiplier.
    pub gradient: Point,
    /// Twice the objective.
    pub loss: f64,
    pub estimate: <S::Loss as Loss>::Estimate,
    pub cache: S::Cache,
    /// The points that mini-batches have led through, up to the length that a picture has asked for.
    pub trail: Vec<Point>,
    pub trail_length: usize,
}

impl<S: Source> Position<S> {
    pub fn new(target: usize, point: Point) -> Self {
        let features = point.coef.len();
        Self {
            target,
            point,
            low_words: Point::zeros(features),
            gradient: Point::zeros(features),
            loss: 0.0,
            estimate: Default::default(),
            cache: S::Cache::default(),
            trail: Vec::new(),
            trail_length: 0,
        }
    }

    fn fine_coef(&self) -> TwoWordVec {
        TwoWordVec { hi: self.point.coefs().to_vec(), lo: self.low_words.coefs().to_vec() }
    }

    pub fn fine_bias(&self) -> TwoWord {
        TwoWord { hi: self.point.bias, lo: self.low_words.bias }
    }

    pub fn fine_point(&self) -> FinePoint {
        FinePoint { coef: self.fine_coef(), bias: self.fine_bias() }
    }

    pub fn move_to(&mut self, point: &FinePoint) {
        self.point.coefs_mut().copy_from_slice(&point.coef.hi);
        self.point.bias = point.bias.hi;
        self.low_words.coefs_mut().copy_from_slice(&point.coef.lo);
        self.low_words.bias = point.bias.lo;
    }

    /// The point, for a step in float64 after one in two words.
    pub fn rounded(&mut self) -> &mut Point {
        self.low_words.clear();
        &mut self.point
    }
}
