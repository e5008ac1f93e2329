//! A descent that the settings have started, and its end.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayViewMut2, Axis, aview1};

use super::answer::{Anchor, Fit};
use super::findings::Findings;
use super::guard::Guard;
use crate::descent::{
    Descent, GivenRate, Rules, Solvable, StopReason, Stopping, rules, starting_points, unidentified,
};
use crate::error::{Error, Result};
use crate::kernels::{TwoWordVec, Workers};
use crate::objective::{Context, FinePoint, FromMoments, Loss, Objective, Point, Position, Source};
use crate::observer::{Observer, Step};
use crate::settings::{Init, Settings};
use crate::solve::{Dependence, Line, NullSpace, Reduction};
use crate::state::Column;

pub struct Problem<S: Source> {
    pub objective: Objective<S>,
    /// `None` leaves them to the settings.
    pub rules: Option<Rules<S>>,
    pub findings: Findings,
    pub levels: Option<EliminatedLevels>,
}

/// What eliminated levels add to a descent's answer.
pub struct EliminatedLevels {
    reduction: Arc<Reduction>,
    /// Whether the descent runs without them.
    are_left_out: bool,
    null_space: Option<NullSpace>,
    /// Among the kept columns, before any kink has its say.
    unidentified: Vec<usize>,
}

pub struct Optimiser<S: Source> {
    pub descent: Descent<S>,
    findings: Findings,
    levels: Option<EliminatedLevels>,
    given_rate: Option<GivenRate>,
    needs_r2: bool,
}

/// An optimiser with any loss and any source of gradients.
pub trait AnyOptimiser: Send + Sync {
    fn findings(&self) -> &Findings;
    fn reads_rows(&self) -> bool;
    fn snapshot(&self) -> Step;
    /// Takes a step, unless a rule has stopped the descent or its loss has overflowed.
    fn advance(&mut self, cx: Context) -> Result<bool>;
    /// Keeps the first target's lines after each mini-batch within a step, up to this many in all.
    fn keep_trail(&mut self, length: usize);
    /// Those after the `first` few.
    fn trail(&self, first: usize) -> Vec<FinePoint>;
    /// Whether `finish` would have refused the rate, had it taken the steps so far.
    fn has_diverged(&self) -> bool;

    /// Runs to the end, and refuses a rate that diverges.
    fn finish(self: Box<Self>, cx: Context, observer: &dyn Observer) -> Result<Fit>;
    /// The first target's loss for a line.
    fn loss_at(&self, line: FinePoint, cx: Context) -> Result<f64>;
}

/// Without `random_state` it comes from the system: a generator in memory would repeat itself in
/// every forked child.
pub fn seed(settings: &Settings) -> Result<u64> {
    match settings.random_state {
        None if settings.is_random() => getrandom::u64().map_err(|error| {
            Error::unavailable("a random seed", format!("{error}; set random_state"))
        }),
        seed => Ok(seed.unwrap_or(0)),
    }
}

impl EliminatedLevels {
    /// `None` if no category is eliminated. The objective is that of the kept columns.
    pub fn new(
        reduction: Arc<Reduction>,
        objective: &Objective<FromMoments>,
        are_listed: bool,
        workers: &Workers,
    ) -> Result<Option<Self>> {
        if reduction.elimination.is_none() {
            return Ok(None);
        }
        let dependence = objective.hessian().map(|hessian| &hessian.factor.dependence);
        let null_space = || reduction.null_space(&objective.source.gram, dependence, workers);
        let null_space = are_listed.then(null_space).transpose()?.flatten();
        let unidentified = dependence.map(Dependence::unidentified).unwrap_or_default();
        Ok(Some(Self { reduction, are_left_out: true, null_space, unidentified }))
    }

    /// For a descent that has a column for each of them, and eliminates them within its steps.
    pub fn among_the_descents_columns(self) -> Self {
        Self { are_left_out: false, ..self }
    }
}

impl<S: Solvable> Problem<S> {
    pub fn new(objective: Objective<S>, findings: Findings) -> Self {
        Self { objective, rules: None, findings, levels: None }
    }

    pub fn start(self, settings: &Settings, seed: u64, cx: Context) -> Result<Optimiser<S>> {
        let Self { objective, rules: chosen, findings, levels } = self;
        let stopping = Stopping::new(settings, S::READS_ROWS && findings.retained.is_none());
        let mut random = fastrand::Rng::with_seed(seed);
        let mut init = Cow::Borrowed(&settings.init);
        if let Some(levels) = levels.as_ref().filter(|levels| levels.are_left_out)
            && let Init::Given { coef, .. } = init.to_mut()
        {
            *coef = coef.select(Axis(1), &levels.reduction.kept);
        }
        let starts = starting_points(&init, &objective, &mut random);
        let (rules, given_rate) = match chosen {
            Some(rules) => (rules, None),
            None => rules(settings, &objective, stopping.tol, &random, cx)?,
        };
        let descent = Descent::new(objective, starts, rules, stopping, cx)?;
        if !descent.loss().is_finite() {
            let expected = "small enough that the loss at the start is finite, penalty included";
            let is_forced = settings.is_constrained() && settings.init == Init::Zeros;
            return Err(Error::setting(
                if is_forced { "bounds and sum_to" } else { "init" },
                format_args!("a start whose loss overflows"),
                expected,
            ));
        }
        let needs_r2 = settings.bars_errors().is_some();
        Ok(Optimiser { descent, findings, levels, given_rate, needs_r2 })
    }
}

impl<S: Solvable> Optimiser<S> {
    pub fn guard(&self, first_loss: f64) -> Result<Guard> {
        Guard::new(self.given_rate, &self.descent.objective.coordinates, first_loss)
    }

    /// Refuses the descent, if it has diverged by now.
    fn check_losses(&self) -> Result<()> {
        let losses = &self.descent.losses;
        self.guard(losses[0])?.check_end(losses)
    }

    /// The reduction, if the descent has only its kept columns.
    fn reduction(&self) -> Option<&Reduction> {
        self.levels.as_ref().filter(|levels| levels.are_left_out).map(|levels| &*levels.reduction)
    }

    fn r2(&self, at: &Position<S>, cx: Context) -> Result<Option<f64>> {
        let objective = &self.descent.objective;
        let share = match self.reduction() {
            Some(Reduction { state, roles, .. }) => {
                let line = line_of(&self.descent, self.levels.as_ref(), at);
                let y = state.numbers.features() + at.target;
                let spread = if roles.fit_intercept {
                    state.numbers.variance(y).sqrt()
                } else {
                    state.numbers.root_mean_square(y)
                };
                state.mean_squared_error(&roles.layout, &line.coef, line.intercept, at.target)
                    / spread.powi(2)
            }
            None => {
                S::mean_square(objective, at, cx)?
                    / objective.coordinates.target_spread(at.target).powi(2)
            }
        };
        Ok(share.is_finite().then_some(1.0 - share))
    }

    /// The places of the coefficients that could be otherwise, and the rank of X if it is known.
    fn ambiguity(&self, cx: Context) -> Result<(Vec<usize>, Option<usize>)> {
        let Self { descent, findings, levels, .. } = self;
        let objective = &descent.objective;
        let mut ambiguous = BTreeSet::new();
        let mut rank = findings.rank;
        let width = width_of(descent, levels.as_ref());
        if let Some(levels) = levels.as_ref().filter(|levels| !levels.are_left_out) {
            ambiguous.extend(&levels.unidentified);
        } else if findings.rank.map_or(findings.retained.is_some(), |rank| rank < width) {
            for at in descent.positions() {
                let (columns, regained) = unidentified(objective, at, &findings.shiftable, cx)?;
                ambiguous.extend(columns);
                rank = rank.max(findings.rank.map(|rank| rank + regained));
            }
        }
        let Some(EliminatedLevels { reduction, .. }) = levels else {
            return Ok((ambiguous.into_iter().collect(), rank));
        };
        let places = ambiguous.into_iter().map(|j: usize| reduction.kept[j]).collect();
        Ok((places, rank))
    }

    fn anchor(&self) -> Anchor {
        let centres: TwoWordVec = self.descent.objective.coordinates.centres().collect();
        let mut origin = Line { coef: centres, intercept: 0.0.into() };
        if let Some(reduction) = self.reduction() {
            let state = &reduction.state;
            let mean =
                |column| if let Column::Number(_) = column { state.mean(column).hi } else { 0.0 };
            origin.coef = reduction.columns().map(mean).collect();
            origin = reduction.scattered(&origin);
        }
        let prediction = |at| {
            let line = line_of(&self.descent, self.levels.as_ref(), at);
            (line.intercept + line.coef.dot(&origin.coef)).hi
        };
        let prediction = self.descent.positions().map(prediction).collect();
        Anchor { origin: origin.coef.hi.into(), prediction }
    }

    pub fn into_fit(self, stop_reason: StopReason, cx: Context) -> Result<Fit> {
        let (coef, intercept) = lines_of(&self.descent, self.levels.as_ref(), cx.workers)?;
        let (unidentified, rank) = self.ambiguity(cx)?;
        let anchor = self.findings.has_long_values.then(|| self.anchor());
        let wanted = self.descent.positions().filter(|_| self.needs_r2);
        let r2 = wanted.map(|at| self.r2(at, cx)).collect::<Result<_>>()?;
        let Self { descent, findings, levels, .. } = self;
        let Descent { objective, stopping, .. } = &descent;
        let distance = descent.distance();
        let converged = stopping.has_arrived(stop_reason, distance);
        let had_goal = stopping.stops_when_close || stop_reason == StopReason::Patience;
        let elimination = levels.as_ref().and_then(|levels| levels.reduction.elimination.as_ref());
        Ok(Fit {
            coef,
            intercept,
            anchor,
            means: findings.means,
            sets: findings.sets,
            stop_reason,
            converged,
            distance,
            tol: stopping.tol,
            fell_short: !converged && had_goal,
            rank,
            unidentified,
            spare_levels: elimination.map_or(0, |own| own.network.spare_levels().len()),
            redundancy: findings.redundancy,
            leaks: findings.leaks,
            r2,
            path: None,
            scales: descent
                .positions()
                .map(|at| objective.source.loss().scale(&at.estimate))
                .collect(),
            losses: descent.losses.into(),
        })
    }
}

/// A position in every coefficient. After the first step, dependent columns get those of least norm.
fn line_of<S: Source>(
    descent: &Descent<S>,
    levels: Option<&EliminatedLevels>,
    at: &Position<S>,
) -> Line {
    let has_stepped = descent.iteration() > 0;
    let mut line = descent.objective.line(at, has_stepped).into();
    let Some(EliminatedLevels { reduction, are_left_out, null_space, .. }) = levels else {
        return line;
    };
    if *are_left_out {
        line = reduction.expand(line, Some(at.target));
    }
    null_space.as_ref().filter(|_| has_stepped).inspect(|own| own.minimise_norm(&mut line));
    line
}

/// The number of coefficients, with those of the eliminated levels.
fn width_of<S: Source>(descent: &Descent<S>, levels: Option<&EliminatedLevels>) -> usize {
    levels.map_or(descent.objective.features(), |levels| levels.reduction.roles.layout.width)
}

/// The coefficients and the intercept of each target.
fn lines_of<S: Source>(
    descent: &Descent<S>,
    levels: Option<&EliminatedLevels>,
    workers: &Workers,
) -> Result<(Array2<f64>, Array1<f64>)> {
    const JOB_COEFS: usize = 1 << 15;

    let positions: Vec<_> = descent.positions().collect();
    let width = width_of(descent, levels);
    let mut coef = Array2::zeros((positions.len(), width));
    let mut intercept = Vec::new();
    let band = JOB_COEFS.div_ceil(width.max(1));
    let bands = positions.chunks(band).zip(coef.axis_chunks_iter_mut(Axis(0), band));
    let fill = |(positions, mut coef): (&[&Position<S>], ArrayViewMut2<f64>)| {
        let mut intercepts = Vec::new();
        for (at, mut coef) in positions.iter().zip(coef.rows_mut()) {
            let line = line_of(descent, levels, at);
            coef.assign(&aview1(line.coef.rounded()));
            intercepts.push(line.intercept.hi);
        }
        Ok(intercepts)
    };
    workers.fold(bands, fill, |own| intercept.extend(own))?;
    Ok((coef, intercept.into()))
}

fn snapshot_of<S: Source>(descent: &Descent<S>, levels: Option<&EliminatedLevels>) -> Step {
    let (coef, intercept) =
        lines_of(descent, levels, &Workers::unwatched()).expect("nothing interrupts it");
    let (targets, width) = coef.dim();
    let mut step = Step {
        iteration: descent.iteration(),
        coef,
        intercept,
        loss: descent.loss(),
        gradient: Array2::zeros((targets, width + 1)),
    };
    let reduction = levels.filter(|levels| levels.are_left_out).map(|levels| &levels.reduction);
    let place_of = |j: usize| reduction.map_or(j, |own| own.kept.get(j).copied().unwrap_or(width));
    for at in descent.positions() {
        let mut gradient = step.gradient.row_mut(at.target);
        for (j, slope) in descent.objective.line_gradient(at).enumerate() {
            gradient[place_of(j)] = slope;
        }
        let Some(Reduction { state, roles, kept, .. }) = reduction.map(Arc::as_ref) else {
            continue;
        };
        // The levels are at their best but for the mean residual. That pulls on every column by its
        // mean, where the descent knows only the kept columns' origins.
        let residual = at.gradient.bias;
        for (&place, origin) in kept.iter().zip(&descent.objective.coordinates.origin) {
            gradient[place] -= origin * residual;
        }
        for (place, mean) in state.rounded_means(&roles.layout).into_iter().enumerate() {
            gradient[place] += mean * residual;
        }
        gradient[width] = if roles.fit_intercept { residual } else { 0.0 };
    }
    step
}

impl<S: Solvable> AnyOptimiser for Optimiser<S> {
    fn findings(&self) -> &Findings {
        &self.findings
    }

    fn reads_rows(&self) -> bool {
        S::READS_ROWS
    }

    fn snapshot(&self) -> Step {
        snapshot_of(&self.descent, self.levels.as_ref())
    }

    fn advance(&mut self, cx: Context) -> Result<bool> {
        if self.descent.stop_reason().is_some() || !self.descent.loss().is_finite() {
            return Ok(false);
        }
        self.descent.step(cx)?;
        Ok(self.descent.loss().is_finite())
    }

    fn keep_trail(&mut self, length: usize) {
        self.descent.keep_trail(length);
    }

    fn trail(&self, first: usize) -> Vec<FinePoint> {
        let line =
            |point: &Point| self.descent.objective.line(&Position::new(0, point.clone()), true);
        self.descent.position().trail[first..].iter().map(line).collect()
    }

    fn has_diverged(&self) -> bool {
        matches!(self.check_losses(), Err(Error::Divergence { .. }))
    }

    fn finish(mut self: Box<Self>, cx: Context, observer: &dyn Observer) -> Result<Fit> {
        let guard = self.guard(self.descent.loss())?;
        let levels = self.levels.as_ref();
        let stop_reason = self.descent.run(cx, |descent| {
            guard.check_step(descent.loss())?;
            observer.step(&|| snapshot_of(descent, levels))
        })?;
        self.check_losses()?;
        self.into_fit(stop_reason, cx)
    }

    fn loss_at(&self, line: FinePoint, cx: Context) -> Result<f64> {
        if self.reduction().is_some() {
            return Err(Error::unavailable(
                "the loss of a line",
                "X has too many levels; use fewer",
            ));
        }
        let objective = &self.descent.objective;
        Ok(objective.position(0, objective.coordinates.point(line, 0).rounded(), cx)?.loss)
    }
}
