//! Chooses alpha by cross-validation, along a grid that grows if the best lies at its edge.

use std::sync::atomic::Ordering::Relaxed;

use ndarray::{Array1, Array2, Array3, Axis};

use super::trials::Trials;
use crate::descent::Span;
use crate::error::{Result, require_memory};
use crate::kernels::Workers;
use crate::objective::FinePoint;
use crate::settings::Choice;

const GRID: i32 = 100;
/// The grid grows by this many values, up to this many times.
const GROWTH: i32 = 33;
const MOST_GROWTHS: usize = 24;
/// It stops growing once its last step changes the error by less than this share.
const FLAT: f64 = 1e-7;

#[derive(Clone, Debug, PartialEq)]
pub struct Path {
    /// Falling.
    pub alphas: Array1<f64>,
    /// On all the rows, for each alpha and each target.
    pub coef: Array3<f64>,
    pub intercept: Array2<f64>,
    /// For each alpha and each fold, averaged over the targets.
    pub mse: Array2<f64>,
    /// Of each coefficient's column. A file before version 3 has none, unless it has a state.
    pub spreads: Option<Array1<f64>>,
    /// The place of the chosen alpha.
    pub best: usize,
    /// How many alphas have a fit that stopped short of its optimum.
    pub unconverged: usize,
}

struct Stop {
    alpha: f64,
    lines: Vec<FinePoint>,
    errors: Vec<f64>,
    has_arrived: bool,
}

impl Stop {
    fn mean(&self) -> f64 {
        self.errors.iter().sum::<f64>() / self.errors.len() as f64
    }

    fn standard_error(&self) -> f64 {
        let errors = ndarray::aview1(&self.errors);
        if errors.len() > 1 { errors.std(1.0) / (errors.len() as f64).sqrt() } else { 0.0 }
    }
}

/// Takes every fold, and then all the rows, along the alphas. `lines` are where each one stands.
fn visit(
    trials: &Trials,
    alphas: &[f64],
    lines: &mut [Vec<FinePoint>],
    workers: &Workers,
) -> Result<Vec<Stop>> {
    let mut stops: Vec<_> = alphas
        .iter()
        .map(|&alpha| Stop { alpha, lines: Vec::new(), errors: Vec::new(), has_arrived: true })
        .collect();
    let cx = trials.context(workers);
    require_memory((24 * alphas.len()).saturating_mul(trials.targets() * trials.width()))?;
    let follow = |(fold, lines): (usize, &mut Vec<FinePoint>)| {
        let fold = Some(fold).filter(|&fold| fold < trials.folds());
        let mut walk = trials.walk(fold, workers)?;
        let test = fold.map(|fold| trials.test(fold, workers)).transpose()?;
        let visit = |&alpha: &f64| {
            workers.check()?;
            let has_arrived = walk.advance(alpha, lines, cx)?;
            workers.steps.fetch_add(1, Relaxed);
            Ok((
                test.as_ref().map(|test| test.error(lines, cx)).transpose()?,
                test.is_none().then(|| lines.clone()),
                has_arrived,
            ))
        };
        alphas.iter().map(visit).collect::<Result<Vec<_>>>()
    };
    workers.fold(lines.iter_mut().enumerate(), follow, |found| {
        for (stop, (error, lines, has_arrived)) in stops.iter_mut().zip(found) {
            stop.errors.extend(error);
            stop.has_arrived &= has_arrived;
            stop.lines.extend(lines.into_iter().flatten());
        }
    })?;
    Ok(stops)
}

/// The first of the lowest errors.
fn lowest(stops: &[Stop]) -> usize {
    (0..stops.len()).min_by(|&a, &b| stops[a].mean().total_cmp(&stops[b].mean())).unwrap_or(0)
}

impl Path {
    pub(crate) fn find(trials: &Trials, workers: &Workers) -> Result<Self> {
        let settings = trials.settings;
        let Span { top, bottom, opening } =
            trials.walk(None, workers)?.span(trials.is_short(), trials.context(workers))?;
        let ratio = (bottom.ln() - top.ln()) / f64::from(GRID - 1);
        let grid = |places: std::ops::Range<i32>| -> Vec<f64> {
            places.map(|place| top * (ratio * f64::from(place)).exp()).collect()
        };
        let targets = trials.targets();
        let width = trials.width();
        let zeros = || vec![vec![FinePoint::zeros(width); targets]; trials.folds() + 1];
        let mut places = 0..GRID;
        let mut lines = zeros();
        let mut stops = visit(trials, &grid(places.clone()), &mut lines, workers)?;
        for _ in 0..MOST_GROWTHS {
            let best = lowest(&stops);
            let last = stops.len() - 1;
            let falls = |from: usize| stops[best].mean() < (1.0 - FLAT) * stops[from].mean();
            let below = grid(places.end..places.end + GROWTH);
            let above = grid(places.start - GROWTH..places.start);
            let has_more = (best == last && falls(last - 1)) || stops[last].alpha > opening;
            if has_more && below.iter().all(|alpha| alpha.is_normal()) {
                places.end += GROWTH;
                stops.extend(visit(trials, &below, &mut lines, workers)?);
            } else if best == 0 && falls(1) && settings.l1_ratio == 0.0 && above[0].is_normal() {
                places.start -= GROWTH;
                stops.splice(..0, visit(trials, &above, &mut zeros(), workers)?);
            } else {
                break;
            }
        }
        // A look further down that found nothing better is left out.
        let first_grid = places.clone().take_while(|&place| place < GRID).count();
        if lowest(&stops) + 1 < first_grid {
            stops.truncate(first_grid);
        }
        let least = &stops[lowest(&stops)];
        let allowed = least.mean()
            + f64::from(settings.choice == Some(Choice::WithinOneError)) * least.standard_error();
        Ok(Self {
            alphas: stops.iter().map(|stop| stop.alpha).collect(),
            coef: Array3::from_shape_fn((stops.len(), targets, width), |(i, t, j)| {
                stops[i].lines[t].coef.hi[j]
            }),
            intercept: Array2::from_shape_fn((stops.len(), targets), |(i, t)| {
                stops[i].lines[t].bias.hi
            }),
            mse: Array2::from_shape_fn((stops.len(), trials.folds()), |(i, fold)| {
                stops[i].errors[fold]
            }),
            spreads: Some(trials.spreads(workers)?),
            best: stops.iter().position(|stop| stop.mean() <= allowed).unwrap_or(0),
            unconverged: stops.iter().filter(|stop| !stop.has_arrived).count(),
        })
    }

    pub fn alpha(&self) -> f64 {
        self.alphas[self.best]
    }

    pub fn folds(&self) -> usize {
        self.mse.len_of(Axis(1))
    }
}
