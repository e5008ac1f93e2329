//! The core's errors as Python's.

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyValueError};
use pyo3::import_exception;
use pyo3::prelude::*;

use crate::Error;

import_exception!(gradfit._errors, DivergenceError);
import_exception!(gradfit._errors, InputTypeError);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::Divergence { .. } => DivergenceError::new_err(message),
            Error::Lookalikes { .. } => InputTypeError::new_err(message),
            Error::Memory { .. } => PyMemoryError::new_err(message),
            Error::Interrupted => PyKeyboardInterrupt::new_err(message),
            _ => PyValueError::new_err(message),
        }
    }
}
