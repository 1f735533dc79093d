//! Reductions of objects, as the core's reductions of serde values.

use super::parcel::{Opened, pack};
use crate::arguments::{self, Argument};
use crate::errors::{self, Raised};
use crate::gil::{self, Lent};
use crate::operator::{self, Choice};
use crate::world::World;
use pyo3::intern;
use pyo3::prelude::*;
use rankwise::raw::Operation;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

struct Value(Lent<Py<PyAny>>);

impl Value {
    fn new(object: Bound<PyAny>) -> Self {
        Self(Lent::new(object.unbind()))
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        gil::reenter(|py| {
            pack(self.0.bind(py), &mut bytes).map_err(|fault| ser::Error::custom(fault.text()))
        })?;
        gil::release_for(bytes.len());
        serializer.serialize_bytes(&bytes)
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = <&[u8]>::deserialize(deserializer)?.to_vec();
        gil::reenter(|py| match Opened::new(py, bytes).unpack() {
            Ok(object) => Ok(Self::new(object)),
            Err(cause) => Err(de::Error::custom(errors::describe(py, &cause))),
        })
    }
}

impl World {
    /// With no `root`, every rank gets the result.
    fn combine_objects(
        &self,
        obj: &Bound<PyAny>,
        op: Argument,
        root: Option<usize>,
    ) -> PyResult<Option<Py<PyAny>>> {
        let (py, core) = (obj.py(), self.core());
        let operation =
            if root.is_some() { Operation::ReduceValue } else { Operation::AllReduceValue };
        let op = self.agreed(py, operation, Choice::of(op))?.to_python(py);
        let function =
            operator::helper(py)?.call_method1(intern!(py, "for_objects"), (op,))?.unbind();
        let (raised, value) = (Raised::default(), Value::new(obj.clone()));
        let combine = |left: Value, right: Value| {
            raised.attempt(|py| function.bind(py).call1((&*left.0, &*right.0)).map(Value::new))
        };
        let result = raised.catch(|| {
            gil::call(py, || match root {
                Some(root) => core.reduce_value(value, combine, root),
                None => core.all_reduce_value(value, combine).map(Some),
            })
        })?;
        Ok(result.map(|value| value.0.clone_ref(py)))
    }
}

#[pymethods]
impl World {
    /// Like `all_reduce_object`, but only the root gets the result. The others get None.
    #[pyo3(signature = (obj, op = None, root = None), text_signature = "($self, obj, op='sum', root=0)")]
    fn reduce_object(
        &self,
        obj: &Bound<PyAny>,
        op: Argument,
        root: Argument,
    ) -> PyResult<Option<Py<PyAny>>> {
        let root = self.agreed(obj.py(), Operation::ReduceValue, arguments::count("root", root))?;
        self.combine_objects(obj, op, Some(root))
    }

    /// Combines the ranks' objects with `op(left, right)`, in the same order as `all_reduce`.
    ///
    /// A name stands for Python's own operator: "sum" is `+`, "max" is `max`, "or" is `|`.
    #[pyo3(signature = (obj, op = None), text_signature = "($self, obj, op='sum')")]
    fn all_reduce_object(&self, obj: &Bound<PyAny>, op: Argument) -> PyResult<Option<Py<PyAny>>> {
        self.combine_objects(obj, op, None)
    }
}
