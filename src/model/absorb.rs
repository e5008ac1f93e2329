//! Fits with more levels than the moments have columns: fixed effects of any size.
//!
//! The large categories are absorbed, and the descent runs on the other columns. Each level's
//! coefficient then follows from theirs.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array1, Array2, Axis, s};

use super::coding::Coding;
use super::fit::{Anchor, Fit};
use super::problem::{Findings, Problem, findings_of};
use super::run::{AnyRun, Run};
use super::{Kind, Observer, Schema};
use crate::data::Rows;
use crate::descent::Step;
use crate::error::{Error, Result};
use crate::kernels::{TwoWord, Workers};
use crate::moments::{LevelMoments, MOST_FEATURES, Moments, Route, State, check_magnitude};
use crate::objective::{Context, FinePoint, FromMoments, Objective, Penalty};
use crate::settings::{Init, Settings, Solver};
use crate::solve::Absorbed;

/// A printed table folds a category with more levels, and no category with fewer need be absorbed.
pub const MOST_SHOWN_LEVELS: usize = 20;
/// A larger one keeps its columns up to this many levels, and this many sums for all the levels.
const MOST_KEPT: (usize, usize) = (100, 1 << 21);

impl Schema {
    pub(super) fn numbers(&self) -> impl Iterator<Item = usize> {
        (0..self.features.count).filter(|&j| !matches!(self.kind(j), Kind::Category(_)))
    }

    /// Whether a fit keeps its levels' sums in place of their columns.
    pub(super) fn absorbs(&self, settings: &Settings) -> bool {
        self.state_width() > MOST_FEATURES
            && self.features.count - self.categories().count() <= MOST_FEATURES
            && settings.method() == Solver::Auto
            && settings.bars_errors().is_none()
    }

    /// The coding of the columns that the descent runs on.
    pub(super) fn kept(&self, settings: &Settings) -> Coding<'_> {
        if !self.absorbs(settings) {
            return self.coding(settings);
        }
        let most = (MOST_KEPT.1 / self.state_width()).clamp(MOST_SHOWN_LEVELS, MOST_KEPT.0);
        let large = self.categories().enumerate().filter(|(place, (_, levels))| {
            levels.names().len() > most || (*place == 0 && !settings.fit_intercept)
        });
        let coding = self.coding(settings).omitting(large.map(|(_, (j, _))| j).collect());
        if coding.width() <= MOST_FEATURES && !coding.omitted().is_empty() {
            return coding;
        }
        coding.omitting(self.categories().map(|(j, _)| j).collect())
    }

    pub(super) fn absorb(
        &self,
        settings: &Settings,
        state: Arc<LevelMoments>,
        workers: &Workers,
    ) -> Result<Arc<Absorbed>> {
        let targets = self.state_width()..self.state_width() + self.targets.count;
        let starts = self.state_starts();
        for (j, column) in self.numbers().map(|j| starts[j]).chain(targets).enumerate() {
            if state.numbers.nonzero[j] {
                check_magnitude(state.numbers.root_mean_square(j), || self.label(column))?;
            }
        }
        let kept = self.kept(settings);
        let categories = self.spans(kept.omitted().iter().copied());
        Ok(Arc::new(Absorbed::new(&state, categories, &kept.state_columns(), workers)?))
    }
}

/// The state of these rows, unless none counts. Float64 is tried only if they are `all` the rows,
/// since later ones may leave less of a column.
pub fn gather(
    rows: &Rows,
    schema: &Schema,
    are_all: bool,
    workers: &Workers,
) -> Result<Option<(LevelMoments, Route)>> {
    let mut table = rows.x.of_columns(&schema.numbers().collect::<Vec<_>>())?;
    table.labels = Some(schema.numbers().map(|j| schema.feature_label(j)).collect());
    let categories = schema.every_level().own_indicators(rows.x);
    let numbers = rows.without(&categories, &table);
    let gathered = if are_all { Moments::gather(&numbers, true, workers)? } else { None };
    let gathered = match gathered.filter(|&(_, route, _)| route == Route::Float64) {
        None => Moments::gather_exactly(&numbers, workers)?,
        rounded => rounded,
    };
    let by_level = |(moments, route, _)| {
        let is_exact = route != Route::Float64;
        Ok((LevelMoments::gather((&numbers, moments), &categories, is_exact, workers)?, route))
    };
    gathered.map(by_level).transpose()
}

/// A problem on the kept columns, and how its coefficients give all the others.
pub struct AbsorbedProblem {
    problem: Problem<FromMoments>,
    expansion: Expansion,
}

struct Expansion {
    absorbed: Arc<Absorbed>,
    /// Where each kept column's coefficient stands among all of them.
    places: Vec<usize>,
    /// For each absorbed category: its levels' columns in the state, and their coefficients.
    categories: Vec<(Range<usize>, Range<usize>)>,
    width: usize,
}

impl AbsorbedProblem {
    pub fn of_rows(
        settings: &Settings,
        schema: &Schema,
        rows: &Rows,
        workers: &Workers,
    ) -> Result<Option<Self>> {
        for are_all in [true, false] {
            let Some((state, route)) = gather(rows, schema, are_all, workers)? else { break };
            let absorbed = schema.absorb(settings, Arc::new(state), workers)?;
            if absorbed.is_clear || route != Route::Float64 {
                let mut problem = Self::new(settings, schema, absorbed, workers)?;
                problem.problem.findings.route = Some(route);
                return Ok(Some(problem));
            }
        }
        Ok(None)
    }

    pub fn new(
        settings: &Settings,
        schema: &Schema,
        absorbed: Arc<Absorbed>,
        workers: &Workers,
    ) -> Result<Self> {
        let (coding, kept) = (schema.coding(settings), schema.kept(settings));
        let (state, columns) = (&absorbed.network.state, kept.state_columns());
        let places: Vec<_> = kept.terms().map(|term| coding.place_of(&term)).collect();
        let mut means: Array1<_> = coding
            .terms()
            .map(|term| state.weights.hi[term.state_column] / state.numbers.weight.hi)
            .collect();
        places.iter().zip(&absorbed.totals.means).for_each(|(&place, mean)| means[place] = mean.hi);
        let place = |column: usize| columns.partition_point(|&other| other < column);
        let findings = Findings {
            state: Some(State::Levels(state.clone())),
            absorbed: Some(absorbed.clone()),
            means: Some(means),
            ..findings_of(schema, &absorbed.totals, place)
        };
        let penalty = Penalty::new(&Settings::default(), places.len());
        let objective = Objective::on_moments(absorbed.gram.clone(), penalty, true, None, workers)?;
        let omitted = || kept.omitted().iter().copied();
        let categories =
            schema.spans(omitted()).into_iter().zip(omitted().map(|j| coding.span(j))).collect();
        let expansion = Expansion { absorbed, places, categories, width: coding.width() };
        Ok(Self { problem: Problem::new(objective, findings), expansion })
    }

    pub fn start(self, settings: &Settings, seed: u64, cx: Context) -> Result<Box<dyn AnyRun>> {
        let Self { problem, expansion } = self;
        let mut settings = Settings { fit_intercept: true, ..settings.clone() };
        if let Init::Given { coef, .. } = &mut settings.init {
            *coef = coef.select(Axis(1), &expansion.places);
        }
        Ok(Box::new(Expanded(Run::start(problem, &settings, seed, cx)?, expansion)))
    }
}

impl Expansion {
    /// Every coefficient, and what the baselines add to each target's intercept.
    fn expand(
        &self,
        kept: &Array2<f64>,
        intercept: &mut Array1<f64>,
    ) -> (Array2<f64>, Array1<f64>) {
        let (mut coef, mut shift) = (self.scattered(kept), Array1::zeros(intercept.len()));
        for (target, (kept, mut coef)) in kept.rows().into_iter().zip(coef.rows_mut()).enumerate() {
            let effects = self.absorbed.effects_given(kept.iter().map(|&c| c.into()), target);
            let mut constant = TwoWord::from(intercept[target]);
            // Without an intercept, the first category has no baseline, and takes the constant.
            for (levels, own) in self.categories.iter().rev() {
                let baseline =
                    if own.len() < levels.len() { effects.get(levels.start) } else { -constant };
                for (place, level) in own.clone().rev().zip(levels.clone().rev()) {
                    coef[place] = (effects.get(level) - baseline).hi;
                }
                constant =
                    if own.len() < levels.len() { constant + baseline } else { TwoWord::ZERO };
            }
            (shift[target], intercept[target]) = ((constant - intercept[target]).hi, constant.hi);
        }
        (coef, shift)
    }

    /// The kept columns' values in their places, with 0 for the levels.
    fn scattered(&self, kept: &Array2<f64>) -> Array2<f64> {
        let mut all = Array2::zeros((kept.nrows(), self.width));
        self.places
            .iter()
            .zip(kept.columns())
            .for_each(|(&place, own)| all.column_mut(place).assign(&own));
        all
    }

    fn step(&self, mut step: Step) -> Step {
        (step.coef, _) = self.expand(&step.coef, &mut step.intercept);
        // The levels are at their best for these coefficients, so their gradient is 0.
        let mut gradient = Array2::zeros((step.coef.nrows(), self.width + 1));
        gradient.slice_mut(s![.., ..self.width]).assign(&self.scattered(&step.gradient));
        Step { gradient, ..step }
    }
}

struct Expanded(Run<FromMoments>, Expansion);

/// Shows an observer each step with all its coefficients.
struct Expanding<'a>(&'a dyn Observer, &'a Expansion);

impl Observer for Expanding<'_> {
    fn step(&self, step: &dyn Fn() -> Step) -> Result<()> {
        self.0.step(&|| self.1.step(step()))
    }
}

impl AnyRun for Expanded {
    fn findings(&self) -> &Findings {
        self.0.findings()
    }

    fn reads_rows(&self) -> bool {
        false
    }

    fn snapshot(&self) -> Step {
        self.1.step(self.0.snapshot())
    }

    fn advance(&mut self, cx: Context) -> Result<bool> {
        self.0.advance(cx)
    }

    fn finish(self: Box<Self>, cx: Context, observer: &dyn Observer) -> Result<Fit> {
        let Self(run, expansion) = *self;
        let mut fit = Box::new(run).finish(cx, &Expanding(observer, &expansion))?;
        let (coef, shift) = expansion.expand(&fit.coef, &mut fit.intercept);
        let (network, has_intercept) = (
            &expansion.absorbed.network,
            expansion.categories[0].0.len() > expansion.categories[0].1.len(),
        );
        let anchor = fit.anchor.take().map(|Anchor { origin, level }| Anchor {
            origin: expansion.scattered(&origin.insert_axis(Axis(0))).remove_axis(Axis(0)),
            level: level + shift,
        });
        Ok(Fit {
            coef,
            anchor,
            rank: fit.rank.map(|rank| rank + network.rank() - usize::from(has_intercept)),
            unidentified: fit.unidentified.iter().map(|&j| expansion.places[j]).collect(),
            spare_levels: network.spare_levels(),
            ..fit
        })
    }

    fn loss_at(&self, _: FinePoint, _: Context) -> Result<f64> {
        Err(Error::unavailable("the loss of a line", "X has too many levels; use fewer"))
    }
}
