//! Takes every fold, and all the rows, along a run of alphas.

use std::sync::atomic::Ordering::Relaxed;

use super::spectrum::Spectrum;
use super::trials::{Test, Trials};
use crate::descent::PathSolver;
use crate::error::{Result, require_memory, zeros};
use crate::kernels::Workers;
use crate::objective::{Context, FinePoint};

/// The folds keep their spectra for when the grid grows, if those take no more memory than this.
const MOST_KEPT_BYTES: usize = 1 << 28;

/// What was found at one alpha.
pub struct GridPoint {
    pub alpha: f64,
    /// For each fold.
    pub errors: Vec<f64>,
    pub has_arrived: bool,
}

pub struct Segment {
    pub points: Vec<GridPoint>,
    /// On all the rows, for each alpha and then each target.
    pub coef: Vec<f64>,
    pub intercepts: Vec<f64>,
}

/// Where one fold, or the fit on all the rows, stands between runs of alphas.
pub struct FoldPath {
    fold: Option<usize>,
    lines: Vec<FinePoint>,
    spectrum: Option<Spectrum>,
}

/// What one fold, or the fit on all the rows, found at each alpha. It has either errors or fits.
#[derive(Default)]
struct Found {
    errors: Vec<f64>,
    coef: Vec<f64>,
    intercepts: Vec<f64>,
    /// The places of the alphas where it stopped short.
    shortfalls: Vec<usize>,
}

impl Segment {
    /// `lower` has the next alphas.
    pub fn extend(&mut self, lower: Self) -> Result<()> {
        require_memory(16 * (self.coef.len() + lower.coef.len()))?;
        self.points.extend(lower.points);
        self.coef.extend(lower.coef);
        self.intercepts.extend(lower.intercepts);
        Ok(())
    }

    pub fn truncate(&mut self, alphas: usize) {
        self.coef.truncate(self.coef.len() / self.points.len() * alphas);
        self.intercepts.truncate(self.intercepts.len() / self.points.len() * alphas);
        self.points.truncate(alphas);
    }
}

impl FoldPath {
    /// The one for all the rows has the most to do, so it comes first.
    pub fn all(trials: &Trials) -> Result<Vec<Self>> {
        let each = (16 * trials.width() + 128) * trials.targets();
        require_memory(each.saturating_mul(trials.folds() + 1))?;
        let lines = vec![FinePoint::zeros(trials.width()); trials.targets()];
        let folds = [None].into_iter().chain((0..trials.folds()).map(Some));
        Ok(folds.map(|fold| Self { fold, lines: lines.clone(), spectrum: None }).collect())
    }

    /// For a run of alphas that doesn't go on from the last.
    pub fn restart(&mut self) {
        self.lines.iter_mut().for_each(|line| *line = FinePoint::zeros(line.coef.len()));
    }

    fn follow(&mut self, trials: &Trials, alphas: &[f64], cx: Context) -> Result<Found> {
        let mut solver = trials.solver(self.fold, cx)?;
        let test = self.fold.map(|fold| trials.test(fold, cx)).transpose()?;
        if let (None, Some(base)) = (&self.spectrum, solver.quadratic()) {
            self.spectrum = Spectrum::new(base, cx.workers)?;
        }
        let found = match &test {
            Some(test) => self.errors(&mut *solver, test, alphas, cx),
            None => self.fits(&mut *solver, trials.width(), alphas, cx),
        };
        let bytes = Spectrum::bytes(trials.width(), trials.targets());
        if bytes.saturating_mul(trials.folds() + 1) > MOST_KEPT_BYTES {
            self.spectrum = None;
        }
        found
    }

    /// Moves the lines to an alpha's optimum, and says whether they arrived.
    fn advance(&mut self, solver: &mut dyn PathSolver, alpha: f64, cx: Context) -> Result<bool> {
        cx.workers.check()?;
        if let Some(spectrum) = &self.spectrum
            && spectrum.refine(alpha, &mut self.lines, cx.workers)?
        {
            return Ok(true);
        }
        solver.advance(alpha, &mut self.lines, cx)
    }

    fn errors(
        &mut self,
        solver: &mut dyn PathSolver,
        test: &Test,
        alphas: &[f64],
        cx: Context,
    ) -> Result<Found> {
        let known = match (&self.spectrum, test) {
            (Some(spectrum), Test::Moments(gram)) => spectrum.errors(gram, alphas, cx.workers)?,
            _ => vec![None; alphas.len()],
        };
        let mut found = Found::default();
        for (place, (&alpha, known)) in alphas.iter().zip(known).enumerate() {
            if known.is_none() && !self.advance(solver, alpha, cx)? {
                found.shortfalls.push(place);
            }
            found.errors.push(known.map_or_else(|| test.error(&self.lines, cx), Ok)?);
            cx.workers.steps.fetch_add(1, Relaxed);
        }
        Ok(found)
    }

    fn fits(
        &mut self,
        solver: &mut dyn PathSolver,
        width: usize,
        alphas: &[f64],
        cx: Context,
    ) -> Result<Found> {
        let targets = self.lines.len();
        let mut found = Found {
            coef: zeros((alphas.len() * targets).saturating_mul(width))?,
            intercepts: zeros(alphas.len() * targets)?,
            ..Found::default()
        };
        for (place, &alpha) in alphas.iter().enumerate() {
            let coef = &mut found.coef[place * targets * width..][..targets * width];
            let intercepts = &mut found.intercepts[place * targets..][..targets];
            cx.workers.steps.fetch_add(1, Relaxed);
            if let Some(spectrum) = &self.spectrum
                && spectrum.fit(alpha, coef, intercepts, cx.workers)?
            {
                continue;
            }
            if !self.advance(solver, alpha, cx)? {
                found.shortfalls.push(place);
            }
            for (target, line) in self.lines.iter().enumerate() {
                coef[target * width..][..width].copy_from_slice(line.coef.rounded());
                intercepts[target] = line.bias.hi;
            }
        }
        Ok(found)
    }
}

pub fn trace(
    trials: &Trials,
    alphas: &[f64],
    paths: &mut [FoldPath],
    workers: &Workers,
) -> Result<Segment> {
    let point = |&alpha: &f64| GridPoint { alpha, errors: Vec::new(), has_arrived: true };
    let points = alphas.iter().map(point).collect();
    let mut segment = Segment { points, coef: Vec::new(), intercepts: Vec::new() };
    let follow = |path: &mut FoldPath| {
        trials.with_context(path.fold, workers, |cx| path.follow(trials, alphas, cx))
    };
    workers.fold(paths.iter_mut(), follow, |found| {
        for place in found.shortfalls {
            segment.points[place].has_arrived = false;
        }
        if found.errors.is_empty() {
            segment.coef = found.coef;
            segment.intercepts = found.intercepts;
        }
        segment
            .points
            .iter_mut()
            .zip(found.errors)
            .for_each(|(point, error)| point.errors.push(error));
    })?;
    Ok(segment)
}
