//! Borrows the arrays of a `gradfit._inputs.Table` and views them without a copy.

use ndarray::{Axis, Ix1, Ix2};
use numpy::prelude::*;
use numpy::{Complex64, Element, PyArrayDyn, PyReadonlyArray1, PyReadonlyArrayDyn, PyUntypedArray};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString, PyTuple};

use super::fields::PyField;
use super::formula::PyFormula;
use super::watcher::{Reporter, Watcher, detached};
use crate::kernels::{Cell, Workers};
use crate::{Batch, Compressed, Dense, Field, Indexes, Label, Observer, Sparse, Split, Table};

/// A borrowed array of one or two dimensions, of any number type.
trait Piece {
    fn push_onto<'a>(&'a self, dense: &mut Dense<'a>, below: bool) -> PyResult<()>;
}

impl<T: Cell + Element> Piece for PyReadonlyArrayDyn<'_, T> {
    fn push_onto<'a>(&'a self, dense: &mut Dense<'a>, below: bool) -> PyResult<()> {
        let view = self.as_array();
        let matrix = match view.ndim() {
            1 => view.into_dimensionality::<Ix1>().map(|column| column.insert_axis(Axis(1))),
            _ => view.into_dimensionality::<Ix2>(),
        };
        dense.push(matrix.map_err(|_| PyValueError::new_err("expected 1 or 2 dimensions"))?, below);
        Ok(())
    }
}

/// rust-numpy trusts the alignment and the strides, and would misread a field of packed records.
fn check_alignment(array: &Bound<PyUntypedArray>) -> PyResult<()> {
    let size = array.dtype().itemsize().max(1);
    let mut axes = array.shape().iter().zip(array.strides());
    let whole_strides = axes.all(|(&len, stride)| len <= 1 || stride.unsigned_abs() % size == 0);
    if whole_strides && array.is_aligned() && array.ndim() <= 2 {
        return Ok(());
    }
    Err(PyValueError::new_err("expected an aligned array of at most 2 dimensions"))
}

fn borrow<'py>(array: &Bound<'py, PyAny>) -> PyResult<Box<dyn Piece + 'py>> {
    let untyped = array.cast::<PyUntypedArray>()?;
    check_alignment(untyped)?;
    // NumPy calls an empty array aligned wherever it points, as one from a socket's buffer may.
    let array = &if untyped.is_empty() { array.call_method0("copy")? } else { array.clone() };
    macro_rules! first_of {
        ($($number:ty),*) => {$(
            if let Ok(typed) = array.cast::<PyArrayDyn<$number>>() {
                return Ok(Box::new(typed.try_readonly()?));
            }
        )*};
    }
    first_of!(f64, f32, i64, i32, u8, i8, i16, u16, u32, u64, half::f16, Complex64);
    Err(PyTypeError::new_err("expected an array of floats or integers in native byte order"))
}

#[derive(FromPyObject)]
enum IndexArray<'py> {
    Narrow(PyReadonlyArray1<'py, i32>),
    Wide(PyReadonlyArray1<'py, i64>),
}

impl IndexArray<'_> {
    fn view(&self) -> PyResult<Indexes<'_>> {
        Ok(match self {
            Self::Narrow(array) => Indexes::Narrow(array.as_slice()?),
            Self::Wide(array) => Indexes::Wide(array.as_slice()?),
        })
    }
}

/// The format, its two index arrays, the values, the columns' rounding, and whether it is bool.
type SparseParts<'py> =
    (String, IndexArray<'py>, IndexArray<'py>, PyReadonlyArray1<'py, f64>, Vec<f64>, bool);

enum Arrays<'py> {
    /// Each piece, and whether it goes below the one before or beside it.
    Dense(Vec<(Box<dyn Piece + 'py>, bool)>),
    Sparse((usize, usize), SparseParts<'py>),
}

pub struct BorrowedTable<'py> {
    arrays: Arrays<'py>,
    labels: Option<Vec<Label>>,
    flat: bool,
    fields: Vec<Field>,
    zones: Vec<Option<bool>>,
}

impl<'py> FromPyObject<'_, 'py> for BorrowedTable<'py> {
    type Error = PyErr;

    fn extract(table: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let py = table.py();
        let values = table.getattr(intern!(py, "values"))?;
        let arrays = if values.is_instance_of::<PyTuple>() {
            Arrays::Sparse(table.getattr(intern!(py, "shape"))?.extract()?, values.extract()?)
        } else if let Ok(columns) = values.cast::<PyList>() {
            let mut pieces = Vec::new();
            for column in columns {
                for (index, chunk) in column.try_iter()?.enumerate() {
                    pieces.push((borrow(&chunk?)?, index > 0));
                }
            }
            Arrays::Dense(pieces)
        } else {
            Arrays::Dense(vec![(borrow(&values)?, false)])
        };
        let labels = table.getattr(intern!(py, "labels"))?.extract()?;
        let flat = table.getattr(intern!(py, "flat"))?.extract()?;
        let fields = table.getattr(intern!(py, "fields"))?;
        let mut read = Self { arrays, labels, flat, fields: Vec::new(), zones: Vec::new() };
        if !fields.is_none() {
            let fields: Vec<Option<Bound<PyField>>> = fields.extract()?;
            read.fields = fields
                .iter()
                .map(|field| {
                    field.as_ref().map_or(Field::Number, |field| field.get().field.clone())
                })
                .collect();
            read.zones = fields.iter().map(|field| field.as_ref()?.get().has_zone).collect();
        }
        Ok(read)
    }
}

impl BorrowedTable<'_> {
    pub fn view(&self, py: Python) -> PyResult<Table<'_>> {
        let mut table = match &self.arrays {
            Arrays::Dense(pieces) => {
                let mut dense = Dense::default();
                pieces.iter().try_for_each(|(piece, below)| piece.push_onto(&mut dense, *below))?;
                Table::try_from(dense)?
            }
            Arrays::Sparse(shape, (format, first, second, values, epsilons, is_bool)) => {
                let first = first.view()?;
                let second = second.view()?;
                let values = values.as_slice()?;
                let shape = *shape;
                let compressed =
                    |axis| Sparse::compressed(shape, axis, first, second, values, epsilons.clone());
                let sparse = py.detach(|| match format.as_str() {
                    "csr" => compressed(Compressed::Rows),
                    "csc" => compressed(Compressed::Columns),
                    _ => Sparse::coordinates(shape, first, second, values, epsilons.clone()),
                })?;
                Table::from(if *is_bool { sparse.into_flags() } else { sparse })
            }
        };
        table.fields.clone_from(&self.fields);
        table.zones.clone_from(&self.zones);
        if ![0, table.columns()].contains(&table.fields.len()) {
            return Err(PyValueError::new_err("expected a field for each column"));
        }
        table.labels.clone_from(&self.labels);
        table.flat = self.flat;
        Ok(table)
    }
}

pub fn views<'a>(tables: &'a [BorrowedTable], py: Python) -> PyResult<Vec<Table<'a>>> {
    tables.iter().map(|table| table.view(py)).collect()
}

#[derive(FromPyObject)]
pub struct BorrowedBatch<'py> {
    x: BorrowedTable<'py>,
    y: BorrowedTable<'py>,
    weights: Option<BorrowedTable<'py>>,
    groups: Vec<BorrowedTable<'py>>,
    splits: Vec<(Option<Positions<'py>>, Positions<'py>)>,
    /// The argument `on`.
    pub dates: Option<BorrowedTable<'py>>,
    formula: Option<Bound<'py, PyFormula>>,
}

type Positions<'py> = numpy::PyReadonlyArray1<'py, usize>;

impl BorrowedBatch<'_> {
    pub fn view(&self, py: Python) -> PyResult<Batch<'_>> {
        let weights = self.weights.as_ref().map(|weights| weights.view(py)).transpose()?;
        let groups = views(&self.groups, py)?;
        let copy = |rows: &Positions| rows.as_array().to_vec();
        let splits = self
            .splits
            .iter()
            .map(|(train, test)| Split { train: train.as_ref().map(copy), test: copy(test) });
        Ok(Batch::new(self.x.view(py)?, self.y.view(py)?, weights)?
            .with_formula(self.formula.as_ref().map(|own| own.get().0.clone()))
            .with_groups(groups, splits.collect())?
            .with_times(self.dates.as_ref().map(|dates| dates.view(py)).transpose()?)?)
    }

    /// Does `work` as `detached` does. An error about a gap gains the count of such rows.
    pub fn run<T: Send>(
        &self,
        py: Python,
        reporter: Reporter,
        work: impl FnOnce(&Batch, &Watcher) -> crate::Result<T> + Send,
    ) -> PyResult<T> {
        let batch = self.view(py)?;

        detached(py, reporter, |watcher| {
            work(&batch, watcher).map_err(|error| {
                let workers = Workers::new(Some(1), |own| watcher.poll(own));
                batch.with_lost_rows(error, &workers)
            })
        })
    }
}

impl FromPyObject<'_, '_> for Label {
    type Error = PyErr;

    fn extract(label: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match label.cast::<PyString>() {
            Ok(name) => Ok(Self::Name(name.to_string_lossy().into())),
            Err(_) => {
                Ok(label.extract().map_or_else(|_| Self::Name(label.to_string()), Self::Number))
            }
        }
    }
}
