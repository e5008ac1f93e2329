//! The errors of solved systems, for a sigma of 1: in float64, and again in two words where that loses digits.

use super::equations::SideBySide;
use super::panels::{Entry, Floats, Precision, Rounded, SYSTEMS, roots, with_size, write_lanes};
use super::root::Root;
use super::sandwiches::Sandwiches;
use crate::error::{Result, zeros};
use crate::kernels::{Workers, vectorised};

/// Leaves errors in float64 ten digits.
const MOST_ROUNDED_CONDITION: f64 = 1e6;

pub struct UnitErrors {
    rounded: Option<Room<Rounded>>,
    exact: Option<Room<Entry>>,
    pub found: Found,
}

struct Room<Number> {
    root: Root<Number>,
    vectors: Vec<Number>,
}

pub struct Found {
    /// The square roots of the inverse's diagonal. They are 0 for a column that is set aside.
    pub classical: Vec<Floats>,
    /// The sum of those times their columns' norms. NaN where a sandwich has lost its digits.
    pub condition: Floats,
    /// A row for each column, which means something where that is set aside.
    null_vectors: Vec<Floats>,
    /// For the errors of windows that forget.
    pub sandwiches: Option<Sandwiches>,
}

impl<Number: Precision> Room<Number> {
    fn new(size: usize, workers: &Workers) -> Result<Self> {
        Ok(Self { root: Root::new(size, workers)?, vectors: vec![Number::ZERO; 2 * size] })
    }
}

impl UnitErrors {
    /// Variances that will be subtracted from `need_every_digit`.
    pub fn new(
        size: usize,
        has_sandwiches: bool,
        need_every_digit: bool,
        workers: &Workers,
    ) -> Result<Self> {
        let found = Found {
            classical: vec![[0.0; SYSTEMS]; size],
            condition: [0.0; SYSTEMS],
            null_vectors: zeros(size * size)?,
            sandwiches: has_sandwiches.then(|| Sandwiches::new(size, workers)).transpose()?,
        };
        let rounded = (!need_every_digit).then(|| Room::new(size, workers)).transpose()?;
        Ok(Self { rounded, exact: None, found })
    }

    /// Only the first `count` systems matter. No lane's errors depend on another's.
    pub fn measure(&mut self, systems: &SideBySide, count: usize, workers: &Workers) -> Result<()> {
        let Self { rounded, exact, found } = self;
        if let Some(room) = rounded {
            with_size(
                systems.size,
                #[inline(always)]
                |size| found.measure(systems, size, room, &[1.0; SYSTEMS], workers),
            )?;
        } else {
            found.condition = [f64::INFINITY; SYSTEMS];
        }
        let is_accurate = |condition: &f64| *condition <= MOST_ROUNDED_CONDITION;
        if !found.condition[..count].iter().all(is_accurate) {
            let room = match exact {
                Some(room) => room,
                None => exact.insert(Room::new(systems.size, workers)?),
            };
            let wanted = found.condition.map(|own| f64::from(!is_accurate(&own)));
            vectorised(
                #[inline(always)]
                || found.measure(systems, systems.size, room, &wanted, workers),
            )?;
        }
        Ok(())
    }
}

impl Found {
    /// The sandwich's if there is one, and else the classical.
    #[inline(always)]
    pub fn of_coefs(&self) -> &[Floats] {
        let size = self.classical.len();
        self.sandwiches.as_ref().map_or(&self.classical, |own| &own.unit_errors[..size])
    }

    /// A column less its regression on the earlier ones, as a weight for each up to itself.
    #[inline(always)]
    pub fn null_vector(&self, column: usize) -> &[Floats] {
        &self.null_vectors[column * self.classical.len()..][..=column]
    }

    #[inline(always)]
    fn measure<Number: Precision>(
        &mut self,
        systems: &SideBySide,
        size: usize,
        Room { root, vectors }: &mut Room<Number>,
        wanted: &Floats,
        workers: &Workers,
    ) -> Result<()> {
        root.invert(systems, size, &mut self.null_vectors, wanted, workers)?;
        let mut condition = [0.0; SYSTEMS];
        for (j, pivot) in systems.pivots[..size].iter().enumerate() {
            let mut squares = [0.0; SYSTEMS];
            for entry in root.column(j, size) {
                for (sum, entry) in squares.iter_mut().zip(entry.rounded()) {
                    *sum = entry.mul_add(entry, *sum);
                }
            }
            let errors = roots(squares);
            write_lanes(&mut self.classical[j], errors, wanted);
            for lane in 0..SYSTEMS {
                condition[lane] += errors[lane] * pivot.norm[lane];
            }
        }
        if let Some(sandwiches) = &mut self.sandwiches {
            sandwiches.solve(systems, size, root, vectors, wanted, workers)?;
            for errors in &sandwiches.unit_errors[..=size] {
                for lane in 0..SYSTEMS {
                    // Zero times a value is NaN exactly when the value isn't finite.
                    condition[lane] += 0.0 * errors[lane];
                }
            }
        }
        write_lanes(&mut self.condition, condition, wanted);
        Ok(())
    }
}
