//! Chooses alpha by cross-validation, along a grid that grows if the best lies at its edge.

use ndarray::{Array1, Array2, Array3, Axis};

use super::trials::Trials;
use super::visit::{Stop, Stretch, Walker, visit};
use crate::descent::Span;
use crate::error::Result;
use crate::kernels::Workers;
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

fn mean(stop: &Stop) -> f64 {
    stop.errors.iter().sum::<f64>() / stop.errors.len() as f64
}

fn standard_error(stop: &Stop) -> f64 {
    let errors = ndarray::aview1(&stop.errors);
    if errors.len() > 1 { errors.std(1.0) / (errors.len() as f64).sqrt() } else { 0.0 }
}

/// The first of the lowest errors.
fn lowest(stops: &[Stop]) -> usize {
    (0..stops.len()).min_by(|&a, &b| mean(&stops[a]).total_cmp(&mean(&stops[b]))).unwrap_or(0)
}

impl Path {
    pub(crate) fn find(trials: &Trials, workers: &Workers) -> Result<Self> {
        let settings = trials.settings;
        let Span { top, bottom, opening } = trials
            .with_context(None, workers, |cx| trials.walk(None, cx)?.span(trials.is_short(), cx))?;
        let ratio = (bottom.ln() - top.ln()) / f64::from(GRID - 1);
        let grid = |places: std::ops::Range<i32>| -> Vec<f64> {
            places.map(|place| top * (ratio * f64::from(place)).exp()).collect()
        };
        let targets = trials.targets();
        let width = trials.width();
        let mut places = 0..GRID;
        let mut walkers = Walker::all(trials)?;
        let mut all = visit(trials, &grid(places.clone()), &mut walkers, workers)?;
        for _ in 0..MOST_GROWTHS {
            let stops = &all.stops;
            let best = lowest(stops);
            let last = stops.len() - 1;
            let falls = |from: usize| mean(&stops[best]) < (1.0 - FLAT) * mean(&stops[from]);
            let below = grid(places.end..places.end + GROWTH);
            let above = grid(places.start - GROWTH..places.start);
            let has_more = (best == last && falls(last - 1)) || stops[last].alpha > opening;
            if has_more && below.iter().all(|alpha| alpha.is_normal()) {
                places.end += GROWTH;
                all.extend(visit(trials, &below, &mut walkers, workers)?)?;
            } else if best == 0 && falls(1) && settings.l1_ratio == 0.0 && above[0].is_normal() {
                places.start -= GROWTH;
                walkers.iter_mut().for_each(Walker::restart);
                let lower =
                    std::mem::replace(&mut all, visit(trials, &above, &mut walkers, workers)?);
                all.extend(lower)?;
            } else {
                break;
            }
        }
        // A look further down that found nothing better is left out.
        let first_grid = places.clone().take_while(|&place| place < GRID).count();
        if lowest(&all.stops) + 1 < first_grid {
            all.truncate(first_grid);
        }
        let Stretch { stops, coef, intercepts } = all;
        let whole = "a stretch has a fit for each alpha and each target";
        let least = &stops[lowest(&stops)];
        let allowed = mean(least)
            + f64::from(settings.choice == Some(Choice::WithinOneError)) * standard_error(least);
        Ok(Self {
            alphas: stops.iter().map(|stop| stop.alpha).collect(),
            coef: Array3::from_shape_vec((stops.len(), targets, width), coef).expect(whole),
            intercept: Array2::from_shape_vec((stops.len(), targets), intercepts).expect(whole),
            mse: Array2::from_shape_fn((stops.len(), trials.folds()), |(i, fold)| {
                stops[i].errors[fold]
            }),
            spreads: Some(trials.spreads(workers)?),
            best: stops.iter().position(|stop| mean(stop) <= allowed).unwrap_or(0),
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
