//! NumPy's `.npz` files: zip archives with one `NAME.npy` for each array.

use crate::report::Failure;
use npyz::{AutoSerialize, DType, Endianness, NpyFile, NpyHeader, Order, TypeChar, WriterBuilder};
use pleach::{Diagnostic, Tensor, Type, Value};
use pleach_interp::{Element, check_array, dense_strides};
use pleach_kernel::{Array, Scalar};
use std::borrow::Borrow;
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

    /// The shape stored for `array`.
    pub fn shape(&mut self, array: &Array) -> Result<Option<Vec<usize>>, Failure> {
        Ok(self.open_entry(&array.name)?.map(|(header, _)| shape(&header)))
    }

    /// The elements stored for `array`, which must be of its type.
    pub fn tensor(&mut self, array: &Array) -> Result<Option<Tensor>, Failure> {
        self.typed(array, |shape, elements| {
            let mut stored = match Tensor::zeros(array, shape) {
                Ok(zeros) => zeros,
                refusal => return Ok(refusal),
            };
            elements.read(stored.bytes_mut())?;
            Ok(match elements.order {
                Order::C => Ok(stored),
                Order::Fortran => Tensor::zeros(array, shape).map(|mut tensor| {
                    tensor.gather(&stored, &dense_strides(shape, (0..shape.len()).rev()), 0);
                    tensor
                }),
            })
        })
    }

    /// Hands on the bytes stored for `array`, which must have the shape `whole`, in `pieces` of a position and a length.
    /// `take` is also told whether they are in Fortran's order.
    pub fn stream(
        &mut self,
        array: &Array,
        whole: &[usize],
        mut pieces: impl Iterator<Item = (usize, usize)>,
        mut take: impl FnMut(usize, &[u8], bool),
    ) -> Result<Option<()>, Failure> {
        self.typed(array, |shape, elements| match check_array(array, whole, array.ty, shape) {
            Ok(()) => pieces
                .try_for_each(|(first, count)| {
                    let mut piece = vec![0; count * array.ty.size()];
                    elements.read(&mut piece).map(|()| take(first, &piece, elements.order == Order::Fortran))
                })
                .map(Ok),
            refusal => Ok(refusal),
        })
    }

    /// Like [`Self::entry`], for one that must have the type of `array`.
    fn typed<T>(
        &mut self,
        array: &Array,
        read: impl FnOnce(&[usize], &mut Elements) -> io::Result<Result<T, Diagnostic>>,
    ) -> Result<Option<T>, Failure> {
        let (kind, wanted) = match (array.ty, 8 * array.ty.size()) {
            (Type::Bool, _) => (TypeChar::Bool, "bool".into()),
            (Type::F32 | Type::F64, bits) => (TypeChar::Float, format!("float{bits}")),
            (_, bits) => (TypeChar::Int, format!("int{bits}")),
        };
        self.entry(&array.name, |header, data| match header.dtype() {
            DType::Plain(ty) if ty.type_char() == kind && ty.num_bytes() == Some(array.ty.size()) => {
                let swapped = (ty.endianness() != Endianness::of_machine()).then_some(array.ty.size());
                read(&shape(&header), &mut Elements { data, swapped, order: header.order() })
            }
            dtype => {
                let (name, ty) = (&array.name, array.ty);
                let message = format!("`{name}` has the dtype {}, but is declared as {ty}", dtype.descr());
                Ok(Err(Diagnostic::new(array.span, message, format!("save `{name}.astype(numpy.{wanted})`"))))
            }
        })
    }

    fn open_entry(&mut self, name: &str) -> Result<Option<(NpyHeader, impl Read)>, Failure> {
        let damaged = |error| damaged_in(self.path, name, error);
        let mut data = match self.zip.by_name(&format!("{name}.npy")) {
            Err(ZipError::FileNotFound) => return Ok(None),
            entry => entry.map_err(|error| damaged(error.into()))?,
        };
        Ok(Some((NpyHeader::from_reader(&mut data).map_err(damaged)?, data)))
    }

    /// Reads the entry of this name, if there is one. `read` fails outwardly if the file is damaged, and inwardly if
    /// what it holds does not suit the kernel.
    fn entry<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(NpyHeader, &mut dyn Read) -> io::Result<Result<T, Diagnostic>>,
    ) -> Result<Option<T>, Failure> {
        let path = self.path;
        let Some((header, mut data)) = self.open_entry(name)? else { return Ok(None) };
        let damaged = |error| damaged_in(path, name, error);
        let value = read(header, &mut data).map_err(damaged)??;
        // The checksum is compared at the end of the entry.
        io::copy(&mut data, &mut io::sink()).map_err(damaged)?;
        Ok(Some(value))
    }
}

/// The elements of an entry.
struct Elements<'a> {
    data: &'a mut dyn Read,
    /// Their size, if their bytes are in the other order than this machine's.
    swapped: Option<usize>,
    order: Order,
}

impl Elements<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        self.data.read_exact(bytes)?;
        self.swapped.inspect(|&size| bytes.chunks_mut(size).for_each(<[u8]>::reverse));
        Ok(())
    }
}

fn shape(header: &NpyHeader) -> Vec<usize> {
    header.shape().iter().map(|&length| length as usize).collect()
}

fn damaged_in(path: &Path, name: &str, error: io::Error) -> Failure {
    damaged(path, &format!("in `{name}`: {error}"))
}

fn damaged(path: &Path, cause: &str) -> Failure {
    Failure::file("read", path, format!("{cause}; write it with `numpy.savez`"))
}

/// Writes tensors under their names, as `numpy.savez` does.
pub fn write<'a>(file: &mut File, tensors: impl Iterator<Item = (&'a str, &'a Tensor)>) -> io::Result<()> {
    let mut writer = Writer::new(file);
    for (name, tensor) in tensors {
        writer.entry(name, tensor.ty(), tensor.shape(), &mut [tensor].into_iter())?;
    }
    writer.finish()
}

/// An archive that is written an array at a time.
pub struct Writer<'f>(ZipWriter<&'f mut File>);

impl<'f> Writer<'f> {
    pub fn new(file: &'f mut File) -> Self {
        Self(ZipWriter::new(file))
    }

    /// Writes an array whose elements are those of some pieces, in row-major order.
    pub fn entry(
        &mut self,
        name: &str,
        ty: Type,
        shape: &[usize],
        pieces: &mut dyn Iterator<Item = impl Borrow<Tensor>>,
    ) -> io::Result<()> {
        fn write_as<T: Element, U: AutoSerialize>(
            (sink, shape, pieces): (impl Write, &[usize], impl Iterator<Item = impl Borrow<Tensor>>),
            convert: fn(T) -> U,
        ) -> io::Result<()> {
            let shape: Vec<u64> = shape.iter().map(|&length| length as u64).collect();
            let mut npy =
                npyz::WriteOptions::new().default_dtype().shape(&shape).writer(BufWriter::new(sink)).begin_nd()?;
            for piece in pieces {
                npy.extend(piece.borrow().elements::<T>().into_iter().flatten().copied().map(convert))?;
            }
            npy.finish()
        }
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
        self.0.start_file(format!("{name}.npy"), options)?;
        let entry = (&mut self.0, shape, pieces);
        match ty {
            Type::Bool => write_as(entry, |byte: u8| byte != 0),
            Type::I8 => write_as(entry, identity::<i8>),
            Type::I16 => write_as(entry, identity::<i16>),
            Type::I32 => write_as(entry, identity::<i32>),
            Type::I64 => write_as(entry, identity::<i64>),
            Type::F32 => write_as(entry, identity::<f32>),
            Type::F64 => write_as(entry, identity::<f64>),
        }
    }

    pub fn finish(self) -> io::Result<()> {
        Ok(self.0.finish().map(drop)?)
    }
}
