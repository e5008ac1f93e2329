//! The errors of a fit that forgets. They are a sandwich, whose middle is the state under squared decays.

use std::sync::Arc;

use faer::{ColRef, Mat};

use super::covariance::{Covariance, Entries, WhitenedMiddle};
use super::errors::{whitened, whitened_in_two_words};
use super::level_products::LevelProducts;
use super::meat::Meat;
use crate::error::{Error, Result, require_memory};
use crate::kernels::{Triangle, TwoWord, TwoWordVec, Workers};
use crate::solve::{MOST_DENSE, Network};
use crate::state::{LevelSums, Link, Memory};

/// The products of a centred row's entries under the squared decays, with any eliminated effects out.
struct Middle {
    products: Triangle,
    /// Each entry's sums by level.
    by_level: Vec<TwoWordVec>,
}

impl Middle {
    fn new(covariance: &Covariance, memory: &Memory, workers: &Workers) -> Result<Self> {
        let squared = &memory.squared;
        let columns: Vec<_> = covariance.reduction.columns().collect();
        let moments = squared.moments_of(&columns)?;
        let size = 1 + columns.len();
        // An entry is its column's step from the mean here, plus an offset, less some effects.
        let constant = TwoWord::from(f64::from(covariance.elimination().is_none()));
        let centre = &covariance.gram().centre;
        let offsets = moments.offsets_from(constant, centre);
        let mut products = moments.products_about(constant, centre);
        let mut by_level = Vec::new();
        if let Some(elimination) = covariance.elimination() {
            let levels = &squared.levels;
            require_memory(LevelSums::working_bytes(levels.count(), size))?;
            let pulls: TwoWordVec = covariance.baseline.pulls.iter().map(|pull| -pull).collect();
            let effects = |i: usize| i.checked_sub(1).map_or(&pulls, |j| &elimination.effects[j]);
            let sums = squared.sums_by_level(&columns)?;
            for i in 0..size {
                workers.check()?;
                let mut own = i.checked_sub(1).map_or_else(
                    || TwoWordVec::zeros(levels.count()),
                    |j| sums[j].clone().into_owned(),
                );
                own.add_scaled(offsets[i], &levels.weights);
                for j in 0..=i {
                    products[(i, j)] -= own.dot(effects(j));
                }
                own.subtract(&levels.times(effects(i)));
                by_level.push(own);
                for (j, theirs) in by_level.iter().enumerate() {
                    products[(i, j)] -= effects(i).dot(theirs);
                }
            }
        }

        let unit = memory.unit(covariance.state());
        products.update(|_, _, product| *product = *product * unit);
        let by_level =
            by_level.iter().map(|own| own.iter().map(|sum| sum * unit).collect()).collect();
        Ok(Self { products, by_level })
    }

    fn level_products(&self, levels: &LevelSums, unit: f64) -> Result<LevelProducts> {
        let mut products = LevelProducts::zeros(self.by_level.len(), levels.count())?;
        for level in 0..levels.count() {
            let sums: Vec<_> = self.by_level.iter().map(|own| own.hi[level]).collect();
            products.add_to_kept(level, 1.0, &sums);
            products.add_to_pair(level, level, unit * levels.weights.hi[level]);
        }
        for (owner, Link { partner, weight }) in levels.links.iter() {
            products.add_to_pair(owner, partner, unit * weight.hi);
        }
        Ok(products)
    }
}

/// Along a direction that only faded rows decide, it is far below the classical variance. So it can
/// need two words where the columns alone don't.
fn whitened_middle(
    covariance: &Covariance,
    products: &Triangle,
    workers: &Workers,
) -> Result<Mat<f64>> {
    let middle = whitened(covariance, products, workers)?;
    let least = middle.diagonal().column_vector().iter().skip(1).copied().fold(1.0, f64::min);
    if covariance.is_well_conditioned() && !covariance.keeps_digits_of(least) {
        return whitened_in_two_words(covariance, products, workers);
    }
    Ok(middle)
}

impl Covariance {
    /// The eliminated levels' part of the sandwich's trace.
    fn trace_of_levels(
        &self,
        network: &Network,
        memory: &Memory,
        workers: &Workers,
    ) -> Result<f64> {
        /// Rounding may move the degrees of freedom by this much.
        const MOST_ROUNDING: f64 = 0.01;
        let refusal = |cause: String| {
            let reason = format!("{cause}; drop a category, or change halflife");
            Error::unavailable("the errors under halflife", reason)
        };
        let leverage = self.level_leverage(workers)?.ok_or_else(|| {
            refusal(format!(
                "the categories other than the largest have over {MOST_DENSE} levels between them"
            ))
        })?;
        let unit = memory.unit(self.state());
        let mut trace = 0.0;
        let mut size = 0.0;
        leverage.visit_total(network, &memory.squared.levels, |term| {
            trace += unit * term;
            size += unit * term.abs();
        });
        if f64::EPSILON * size <= MOST_ROUNDING {
            return Ok(trace);
        }
        Err(refusal("some levels are linked only by rows that have all but faded".into()))
    }

    /// Takes the rows as ones that have aged, and returns the middle of every target's sandwich.
    pub fn remember(&mut self, memory: Arc<Memory>, workers: &Workers) -> Result<Meat> {
        let middle = Middle::new(self, &memory, workers)?;
        let unit = memory.unit(self.state());
        let sandwich = whitened_middle(self, &middle.products, workers)?;
        let mut trace: f64 = sandwich.diagonal().column_vector().iter().skip(1).sum();
        trace += match self.elimination() {
            None => sandwich[(0, 0)],
            Some(own) => self.trace_of_levels(&own.network, &memory, workers)?,
        };

        let levels = self
            .has_listed_levels()
            .then(|| middle.level_products(&memory.squared.levels, unit))
            .transpose()?;
        let mut meat = Meat::new(self.roles().eliminated.clone(), vec![middle.products], 0);
        meat.levels = levels.map(|own| vec![own].into());
        meat.sandwiches[0][0] = sandwich.into();

        self.exact_df = memory.ages.decays.residual_df(trace);
        #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // It saturates at 0.
        let rounded = self.exact_df.round() as u64;
        self.df_resid = rounded.min(self.df_resid);
        self.memory = Some(memory);
        Ok(meat)
    }
}

/// The variances of predictions beside eliminated levels, however many those are.
pub(super) struct AgedLevels<'a> {
    covariance: &'a Covariance,
    squared: &'a LevelSums,
    unit: f64,
    among: &'a Mat<f64>,
    across: &'a Mat<f64>,
}

impl<'a> AgedLevels<'a> {
    /// `None` unless the fit forgets, and has such levels.
    pub fn new(covariance: &'a Covariance, workers: &Workers) -> Result<Option<Self>> {
        let Some(memory) =
            covariance.memory.as_ref().filter(|_| covariance.elimination().is_some())
        else {
            return Ok(None);
        };
        let squared = &memory.squared.levels;
        let WhitenedMiddle { among, across } = if let Some(known) = covariance.whitened_middle.get()
        {
            known
        } else {
            let Middle { products, by_level } = Middle::new(covariance, memory, workers)?;
            let across =
                Mat::from_fn(by_level.len(), squared.count(), |i, level| by_level[i].hi[level]);
            let across = covariance.whitened_rows(across.as_ref());
            let among = whitened_middle(covariance, &products, workers)?;
            covariance.whitened_middle.get_or_init(|| WhitenedMiddle { among, across })
        };
        Ok(Some(Self { covariance, squared, unit: memory.unit(covariance.state()), among, across }))
    }

    /// For a sigma of 1, and a row with these levels and whitened entries. Several categories cost a solve.
    pub fn variance(
        &self,
        dummies: Entries,
        whitened: ColRef<f64>,
        workers: &Workers,
    ) -> Result<f64> {
        let Self { covariance, squared, .. } = *self;
        let mut effects = dummies;
        let of_levels;
        if let Some(elimination) =
            covariance.elimination().filter(|own| own.network.members.len() > 1)
        {
            let solved: TwoWordVec =
                elimination.network.solve_for(&effects, workers)?.into_iter().collect();
            of_levels = solved.dot(&squared.times(&solved)).hi;
            effects = solved.hi.into_iter().enumerate().collect();
        } else {
            for (level, effect) in &mut effects {
                *effect /= covariance.state().levels.weights.hi[*level];
            }
            of_levels = effects
                .iter()
                .map(|&(level, effect)| squared.weights.hi[level] * effect * effect)
                .sum();
        }

        let rank = covariance.inverse.rank();
        let steps = whitened.subrows(1, rank);
        let mut pull = self.among.submatrix(1, 1, rank, rank) * steps;
        for (level, effect) in effects {
            pull += self.across.col(level).subrows(1, rank) * (2.0 * effect);
        }
        Ok(self.unit * of_levels + steps.transpose() * pull)
    }
}
