//! NumPy's `.npz` files: zip archives with one `NAME.npy` for each array.

use crate::report::Failure;
use npyz::{AutoSerialize, DType, Endianness, NpyFile, NpyHeader, Order, TypeChar, WriterBuilder};
use pleach::{Diagnostic, Tensor, Type, Value};
use pleach_interp::{Element, dense_strides};
use pleach_kernel::{Array, Scalar};
use std::convert::identity;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

/// An archive whose entries are read only when asked for.
pub struct Archive<'p> {
    path: &'p Path,
    zip: ZipArchive<BufReader<File>>,
}

impl<'p> Archive<'p> {
    pub fn open(path: &'p Path) -> Result<Self, Failure> {
        let file = File::open(path).map_err(|error| Failure::file("read", path, error))?;
        let zip = ZipArchive::new(BufReader::new(file));
        Ok(Self { path, zip: zip.map_err(|error| damaged(path, &error.to_string()))? })
    }

    /// The number stored for `scalar`, in an array without axes of any plain type.
    pub fn number(&mut self, scalar: &Scalar) -> Result<Option<Value>, Failure> {
        self.entry(&scalar.name, |header, data| {
            macro_rules! try_types {
                ($($rust:ty => $value:expr),*) => {$(
                    if header.shape().is_empty()
                        && let Ok(mut numbers) = NpyFile::with_header(header.clone(), &mut *data).data::<$rust>()
                        && let Some(number) = numbers.next().transpose()?
                    {
                        return Ok(Ok($value(number)));
                    }
                )*};
            }
            fn int(number: impl Into<i128>) -> Value {
                let number = number.into();
                i64::try_from(number).map_or(Value::F64(number as f64), Value::Int)
            }
            try_types!(f64 => Value::F64, f32 => Value::F32, i64 => int, i32 => int, i16 => int, i8 => int);
            try_types!(u64 => int, u32 => int, u16 => int, u8 => int, bool => int);
            let (name, shape, dtype) = (&scalar.name, header.shape(), header.dtype().descr());
            let message = format!("`{name}` is one number, but the file has shape {shape:?} and dtype {dtype} for it");
            Ok(Err(Diagnostic::new(scalar.span, message, "save it as a Python int or float")))
        })
    }

    /// The elements stored for `array`, which must be of its type.
    pub fn tensor(&mut self, array: &Array) -> Result<Option<Tensor>, Failure> {
        let (kind, wanted) = match (array.ty, 8 * array.ty.size()) {
            (Type::Bool, _) => (TypeChar::Bool, "bool".into()),
            (Type::F32 | Type::F64, bits) => (TypeChar::Float, format!("float{bits}")),
            (_, bits) => (TypeChar::Int, format!("int{bits}")),
        };
        self.entry(&array.name, |header, data| match header.dtype() {
            DType::Plain(ty) if ty.type_char() == kind && ty.num_bytes() == Some(array.ty.size()) => {
                let shape: Vec<usize> = header.shape().iter().map(|&length| length as usize).collect();
                let mut stored = match Tensor::zeros(array, &shape) {
                    Ok(zeros) => zeros,
                    refusal => return Ok(refusal),
                };
                data.read_exact(stored.bytes_mut())?;
                if ty.endianness() != Endianness::of_machine() {
                    stored.bytes_mut().chunks_mut(array.ty.size()).for_each(<[u8]>::reverse);
                }
                Ok(match header.order() {
                    Order::C => Ok(stored),
                    Order::Fortran => Tensor::zeros(array, &shape).map(|mut tensor| {
                        tensor.gather(&stored, &dense_strides(&shape, (0..shape.len()).rev()), 0);
                        tensor
                    }),
                })
            }
            dtype => {
                let (name, ty) = (&array.name, array.ty);
                let message = format!("`{name}` has the dtype {}, but is declared as {ty}", dtype.descr());
                Ok(Err(Diagnostic::new(array.span, message, format!("save `{name}.astype(numpy.{wanted})`"))))
            }
        })
    }

    /// Reads the entry of this name, if there is one. `read` fails outwardly if the file is damaged, and inwardly if
    /// what it holds does not suit the kernel.
    fn entry<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(NpyHeader, &mut dyn Read) -> io::Result<Result<T, Diagnostic>>,
    ) -> Result<Option<T>, Failure> {
        let damaged = |error: io::Error| damaged(self.path, &format!("in `{name}`: {error}"));
        let mut data = match self.zip.by_name(&format!("{name}.npy")) {
            Err(ZipError::FileNotFound) => return Ok(None),
            entry => entry.map_err(|error| damaged(error.into()))?,
        };
        let value = NpyHeader::from_reader(&mut data).and_then(|header| read(header, &mut data)).map_err(damaged)??;
        // The checksum is compared at the end of the entry.
        io::copy(&mut data, &mut io::sink()).map_err(damaged)?;
        Ok(Some(value))
    }
}

fn damaged(path: &Path, cause: &str) -> Failure {
    Failure::file("read", path, format!("{cause}; write it with `numpy.savez`"))
}

/// Writes tensors under their names, as `numpy.savez` does.
pub fn write<'a>(file: &mut File, tensors: impl Iterator<Item = (&'a str, &'a Tensor)>) -> io::Result<()> {
    fn write_as<T: Element, U: AutoSerialize>(
        sink: impl Write,
        tensor: &Tensor,
        convert: fn(T) -> U,
    ) -> io::Result<()> {
        let shape: Vec<u64> = tensor.shape().iter().map(|&length| length as u64).collect();
        let mut npy =
            npyz::WriteOptions::new().default_dtype().shape(&shape).writer(BufWriter::new(sink)).begin_nd()?;
        npy.extend(tensor.elements::<T>().into_iter().flatten().copied().map(convert))?;
        npy.finish()
    }
    let mut zip = ZipWriter::new(file);
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for (name, tensor) in tensors {
        zip.start_file(format!("{name}.npy"), options)?;
        match tensor.ty() {
            Type::Bool => write_as(&mut zip, tensor, |byte: u8| byte != 0),
            Type::I8 => write_as(&mut zip, tensor, identity::<i8>),
            Type::I16 => write_as(&mut zip, tensor, identity::<i16>),
            Type::I32 => write_as(&mut zip, tensor, identity::<i32>),
            Type::I64 => write_as(&mut zip, tensor, identity::<i64>),
            Type::F32 => write_as(&mut zip, tensor, identity::<f32>),
            Type::F64 => write_as(&mut zip, tensor, identity::<f64>),
        }?;
    }
    Ok(zip.finish().map(drop)?)
}
