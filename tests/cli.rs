//! The command, run as a user runs it.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

const SCALE: &str = "# sizes: rows=4/400 n=8\ndef scale(x: f32[rows, n], scale: f32):\n    return x * scale\n";
const HALVED: &str = "[[0.5 1.  1.5]\n [2.  2.5 3. ]]\n";

/// A folder that holds `scale.cinn` and the arrays that NumPy wrote.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Folder(TempDir::new().unwrap());
        for file in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/arrays")).unwrap().flatten() {
            folder.write(file.file_name(), fs::read(file.path()).unwrap());
        }
        folder.write("scale.cinn", SCALE);
        folder
    }

    fn write(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    /// The words of `line` are separated by spaces.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_cinn-jit"));
        command.args(line.split_whitespace()).current_dir(self.0.path());
        command
    }

    /// The exit status, stdout and stderr.
    fn outcome(&self, line: &str) -> (Option<i32>, String, String) {
        let output = self.command(line).output().unwrap();
        (output.status.code(), String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
    }

    #[track_caller]
    fn prints(&self, line: &str) -> String {
        let (status, out, err) = self.outcome(line);
        assert_eq!((status, err.as_str()), (Some(0), ""), "{line}");
        assert!(!out.contains('\x1b'), "{line} coloured a pipe");
        out
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.prints(line)).unwrap()
    }

    #[track_caller]
    fn fails(&self, line: &str, expected: i32, cause: &str) {
        let (status, out, err) = self.outcome(line);
        assert_eq!((status, out.as_str()), (Some(expected), ""), "{line}: {err}");
        assert!(err.contains(cause), "{line}: {err}");
    }
}

#[test]
fn explain_prints_the_plan_for_the_sizes_that_are_given() {
    let folder = Folder::new();
    assert!(folder.prints("explain scale.cinn --emit plan").contains("nest [32, 1]"));
    assert!(folder.prints("explain scale.cinn rows=3 n=111 --emit plan").contains("nest [333, 1]"));
    assert!(
        folder.json("explain scale.cinn n=9 --emit plan --json")["emit"]["plan"].as_str().unwrap().contains("[36,")
    );
    folder.fails("explain scale.cinn columns=3 --emit plan", 1, "columns");
    folder.fails("explain scale.cinn --emit plan --options backend=interp", 1, "interp");
}

/// A `.npy` file of format version 1.
fn npy(dtype: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

fn safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

#[test]
fn run_reads_arrays_as_numpy_saves_them() {
    let folder = Folder::new();
    for file in ["plain.npy", "fortran.npy", "big_endian.npy", "version2.npy", "version3.npy", "stored.npz:x"] {
        assert_eq!(folder.prints(&format!("run scale.cinn x={file} scale=0.5")), HALVED, "{file}");
    }
    for arguments in ["stored.npz", "compressed.npz", "x=stored.npz scale=rank0.npy", "x=[[1,2,3],[4,5,6]] stored.npz"]
    {
        assert_eq!(folder.prints(&format!("run scale.cinn {arguments}")), HALVED, "{arguments}");
    }
    assert_eq!(folder.prints("run scale.cinn stored.npz scale=-1"), "[[-1. -2. -3.]\n [-4. -5. -6.]]\n");
    assert_eq!(folder.prints("run scale.cinn x=empty.npy scale=1"), "[]\n");
    assert!(folder.prints("eval x/2,x x=bfloat16.npy").starts_with(&format!("out0: bf16[2, 3]\n{HALVED}")));
    folder.write("mask.npy", npy("|b1", "(3,)", &[0, 1, 7]));
    assert_eq!(folder.prints("eval sum(mask) mask.npy"), "2\n");
}

#[test]
fn kernel_files_may_come_from_any_editor() {
    let folder = Folder::new();
    let text = format!("\u{feff}# größe\n{SCALE}").replace('\n', "\r\n").replace("    ", "\t");
    let utf16 = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<_>>();
    let latin1 = [b"# gr\xf6\xdfe\n", SCALE.as_bytes()].concat();
    for bytes in [text.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), latin1] {
        folder.write("saved.cinn", bytes);
        assert_eq!(folder.prints("run saved.cinn stored.npz"), HALVED);
    }
}

#[test]
fn eval_types_its_arguments_as_numpy_does() {
    let folder = Folder::new();
    assert_eq!(folder.prints("eval a*b+1 a=[1,2,3] b=[[1],[10]]"), "[[ 2  3  4]\n [11 21 31]]\n");
    assert_eq!(folder.prints("eval -x x=[1.5,nan,-inf,]"), "[-1.5  nan  inf]\n");
    assert_eq!(folder.prints("eval ~x x=[True,False]"), "[False  True]\n");
    assert_eq!(folder.prints("eval x x=18446744073709551615"), "18446744073709551615\n");
    assert!(folder.prints("eval x*k,x x=plain.npy k=0.5").starts_with("out0: f32[2, 3]\n"), "a bare number is weak");
    assert_eq!(folder.prints("eval x*f32(scale) stored.npz"), HALVED, "its array of strings is never read");
}

#[test]
fn every_dtype_survives_every_format() {
    let folder = Folder::new();
    for dtype in cinn_jit::DType::ALL {
        let expected = folder.prints(&format!("eval {dtype}(x-1),0 x=plain.npy"));
        for file in ["y.npy", "y.npz", "y.safetensors"] {
            assert_eq!(folder.prints(&format!("eval {dtype}(x-1) x=plain.npy -o {file}")), "");
            assert_eq!(folder.prints(&format!("eval y,0 y={file}")), expected, "{dtype} in {file}");
        }
    }
}

#[test]
fn complex_numbers_are_read_and_saved() {
    let folder = Folder::new();
    for (dtype, file) in [("complex64", "y.npy"), ("complex64", "y.safetensors"), ("complex128", "y.npz")] {
        folder.prints(&format!("eval {dtype}(z*w) z=complex.npy w=1-2j -o {file}"));
        assert_eq!(folder.prints(&format!("eval y.real-y.imag y={file}")), "[[ 3.  6.  9.]\n [12. 15. 18.]]\n");
    }
    folder.fails("eval z z=[1j] -o y.safetensors", 1, "has no complex128");
    folder.write("big.npy", npy(">c8", "()", &[3f32.to_be_bytes(), 4f32.to_be_bytes()].concat()));
    folder.write("k.cinn", "def k(z: complex128[n], w: complex128): return imag(z * w)");
    assert_eq!(folder.prints("run k.cinn z=[1,2j,1e-1+1e+0j] w=big.npy"), "[4.  6.  3.4]\n");
    folder.fails("run scale.cinn x=plain.npy scale=1j", 1, "complex number does not fit in f32");
}

#[test]
fn several_outputs_go_to_an_archive() {
    let folder = Folder::new();
    for file in ["y.npz", "y.safetensors"] {
        folder.prints(&format!("eval x.sum(),x[:0],x.T x=plain.npy -o {file}"));
        let printed = folder.prints(&format!("eval out0,out1,out2[0] {file}"));
        assert_eq!(printed, "out0: f32[]\n21.0\nout1: f32[0, 3]\n[]\nout2: f32[2]\n[1. 4.]\n");
    }
    folder.fails("eval x,x x=plain.npy -o y.npy", 1, "2 outputs");
}

#[test]
fn a_failed_run_leaves_the_output_as_it_was() {
    let folder = Folder::new();
    let (before, files) = (folder.read("plain.npy"), fs::read_dir(folder.0.path()).unwrap().count());
    folder.fails("eval x[i] x=plain.npy i=[77] -o plain.npy", 1, "77");
    folder.fails("eval x x=plain.npy -o missing/y.npy", 1, "missing/y.npy");
    assert_eq!(folder.read("plain.npy"), before);
    folder.prints("run scale.cinn x=plain.npy scale=0.5 -o plain.npy");
    assert_eq!(folder.prints("eval plain plain.npy"), HALVED);
    assert_eq!(fs::read_dir(folder.0.path()).unwrap().count(), files);
}

#[test]
fn a_bad_array_file_names_its_cause() {
    let folder = Folder::new();
    let (plain, stored) = (folder.read("plain.npy"), folder.read("stored.npz"));
    let mut flipped = stored.clone();
    flipped[stored.windows(4).position(|bytes| bytes == 6f32.to_le_bytes()).unwrap()] ^= 1;
    let entry = |dtype, size| format!(r#"{{"x":{{"dtype":"{dtype}","shape":[{size}],"data_offsets":[0,4]}}}}"#);
    for (name, bytes, cause) in [
        ("x.npy", Vec::new(), "empty"),
        ("x.npy", b"1.0,2.0,3.0\n".to_vec(), "not a .npy file"),
        ("x.csv", b"1.0,2.0,3.0\n".to_vec(), "not a .npy, .npz or .safetensors file"),
        ("x.npy", plain[..40].to_vec(), "truncated"),
        ("x.npy", plain[..plain.len() - 1].to_vec(), "truncated"),
        ("x.npy", npy("<f4", "(1,)", &[0; 8]), "has more"),
        ("x.npy", npy("<f4", "(1000000000000,)", &[0; 8]), "only 8"),
        ("x.npy", npy("<f4", "(4294967296, 4294967296)", &[]), "overflows"),
        ("x.npy", npy("<f4", "(-1,)", &[]), "negative"),
        ("x.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".to_vec(), "claims 4294967295 bytes"),
        ("x.npy", b"\x93NUMPY\x04\x00".to_vec(), "version 4.0"),
        ("x.npy", npy("|O", "(1,)", &[0; 8]), "pickled"),
        ("x.npy", folder.read("complex.npy"), "complex"),
        ("x.npy", folder.read("void.npy"), "raw bytes"),
        ("x.npy", folder.read("record.npy"), "structured"),
        ("x.npz", stored[..stored.len() / 2].to_vec(), "truncated"),
        ("x.npz", flipped, "checksum"),
        ("x.safetensors", safetensors(&entry("F32", 1), &[0; 3]), "truncated"),
        ("x.safetensors", safetensors(&entry("F32", 1_000_000_000), &[0; 4]), "header"),
        ("x.safetensors", safetensors(&entry("F8_E4M3", 4), &[0; 4]), "F8_E4M3"),
    ] {
        folder.write(name, bytes);
        folder.fails(&format!("eval x x={name}"), 1, cause);
    }
}

#[test]
fn arguments_that_do_not_fit_the_kernel_fail() {
    let folder = Folder::new();
    folder.write("byte.cinn", "def byte(x: u8): return x");
    folder.write("typo.cinn", "def typo(x: f32[n]):\n    return epx(x)");
    for (line, cause) in [
        ("run scale.cinn x=plain.npy", "nothing is given for `scale`"),
        ("run scale.cinn stored.npz y=1", "no parameter `y`"),
        ("run scale.cinn stored.npz scale=1 scale=2", "twice"),
        ("run scale.cinn stored.npz compressed.npz", "both"),
        ("run scale.cinn x=stored.npz:y scale=1", "note, scale, x"),
        ("run scale.cinn x=bfloat16.npy scale=1", "bf16"),
        ("run scale.cinn x=[1,2] scale=1", "`x`"),
        ("run scale.cinn x=missing.npy scale=1", "missing.npy"),
        ("run byte.cinn x=256", "256 does not fit in u8"),
        ("run byte.cinn x=1.5", "1.5"),
        ("run missing.cinn", "missing.cinn"),
        ("run typo.cinn x=[1]", "typo.cinn:2:12:"),
        ("bench scale.cinn m=4", "no kernel has a size `m`"),
    ] {
        folder.fails(line, 1, cause);
    }
}

#[test]
fn wrong_usage_exits_with_2() {
    let folder = Folder::new();
    for (line, cause) in [
        ("", "Usage"),
        ("run", "KERNEL"),
        ("eval x x", "NAME=VALUE"),
        ("eval x x=[1,[2]]", "ragged"),
        ("eval x x=[1,2", "`]`"),
        ("eval x x=1,5", "brackets"),
        ("eval x x=[one]", "`one` is not a number"),
        ("eval x x=1 -o y.txt", ".npy"),
        ("eval x x=1 --options thread=2", "thread"),
        ("explain scale.cinn --emit llvm", "clif"),
        ("bench scale.cinn n=many", "whole number"),
        ("bench n=4", "no kernel"),
    ] {
        folder.fails(line, 2, cause);
    }
    for command in ["", "run", "eval", "explain", "bench", "check", "ops"] {
        assert!(folder.prints(&format!("{command} --help")).contains("Examples:"));
    }
}

#[test]
fn warnings_go_to_stderr() {
    let folder = Folder::new();
    folder.write("wide.cinn", "def wide(x: f32[n]):\n    return x / sqrt(n)");
    let (status, out, err) = folder.outcome("run wide.cinn x=[2,4,6,8]");
    assert_eq!((status, out.as_str()), (Some(0), "[1. 2. 3. 4.]\n"));
    assert!(err.starts_with("warning: wide.cinn:2:") && err.contains("f64"), "{err}");
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = Folder::new().command("ops").stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &[][..]));
}

#[test]
fn explain_gives_groups_cuts_and_stages() {
    let folder = Folder::new();
    folder.write("cut.cinn", "def cut(x: f32[n]): return sum(sort(exp(x)))");
    let report = folder.json("explain cut.cinn --json");
    let kinds = Vec::from_iter(report["groups"].as_array().unwrap().iter().map(|group| &group["kind"]));
    assert_eq!(kinds, ["ElementWise", "NonFusible", "Reduction"]);
    assert_eq!(report["groups"][0]["ops"][0], "exp");
    let cut = &report["cuts"][0];
    assert_eq!([&cut["from"], &cut["to"]], [0, 1]);
    assert!(folder.prints("explain cut.cinn").contains(cut["reason"].as_str().unwrap()));
    assert!(folder.prints("explain cut.cinn --emit dot").starts_with("digraph"));
    assert!(folder.prints("explain cut.cinn --emit graph,lanes,clif,asm").contains("== clif ==\n"));
    assert!(folder.json("explain cut.cinn --json --emit graph")["emit"]["graph"].as_str().unwrap().contains("exp"));
}

#[test]
fn bench_reports_three_times_for_each_kernel() {
    let folder = Folder::new();
    folder.write("bare.cinn", "def bare(x: u8[m]): return x + 1");
    let report = folder.json("bench scale.cinn bare.cinn m=100 --json --options threads=1");
    assert_eq!([&report[0]["name"], &report[1]["name"]], ["scale", "bare"]);
    for key in ["compile_seconds", "jit_seconds", "interp_seconds"] {
        assert!(report[1][key].as_f64().unwrap() > 0.0);
    }
    assert!(folder.prints("bench scale.cinn").lines().nth(1).unwrap().starts_with("scale "));
}

#[test]
#[cfg(windows)]
fn wildcards_are_expanded_where_the_shell_does_not() {
    let folder = Folder::new();
    folder.write("twice[1].cinn", "def twice(x: u8[2]): return x + x");
    let out = folder.prints("check *.CINN");
    assert!(out.contains("scale.cinn: ok") && out.contains("twice[1].cinn: ok"), "{out}");
    assert!(folder.prints("check twice[?].cinn").starts_with("twice[1].cinn: ok"));
    folder.fails("check none*.cinn", 1, "none*.cinn");
}

#[test]
fn ops_lists_the_registry() {
    let folder = Folder::new();
    let report = folder.json("ops --json");
    let sum = report.as_array().unwrap().iter().find(|op| op["name"] == "sum").unwrap();
    assert_eq!([&sum["kind"], &sum["aliases"][0]], ["Reduction", "reduce_sum"]);
    let table = folder.prints("ops");
    assert!(table.contains(sum["description"].as_str().unwrap()));
    assert_eq!(table.lines().count(), 1 + report.as_array().unwrap().len());
}

#[test]
fn check_reports_every_file_and_blesses_on_request() {
    let folder = Folder::new();
    folder.write("stale.cinn", "\u{feff}def k(x: u8[2]): return ~x\n#@ groups: Reduction\n");
    let (status, out, err) = folder.outcome("check stale.cinn missing.cinn scale.cinn");
    assert!(status == Some(1) && out.starts_with("scale.cinn: ok ("), "{out}");
    assert!(
        ["stale.cinn:2: ", "--bless", "missing.cinn", "2 of 3 failed"].iter().all(|part| err.contains(part)),
        "{err}"
    );
    assert!(folder.prints("check --bless stale.cinn").starts_with("stale.cinn: blessed"));
    assert_eq!(folder.read("stale.cinn"), "\u{feff}def k(x: u8[2]): return ~x\n#@ groups: ElementWise\n".as_bytes());
}

#[test]
#[cfg(target_os = "linux")]
fn a_command_that_is_killed_while_it_writes_leaves_the_files_as_they_were() {
    use std::os::unix::process::{CommandExt, ExitStatusExt};

    let folder = Folder::new();
    let stale = format!("{}def k(x: u8[2]): return ~x\n#@ groups: Reduction\n", "# A remark.\n".repeat(500));
    folder.write("stale.cinn", &stale);
    folder.write("old.npz", "old");
    let count = || fs::read_dir(folder.0.path()).unwrap().count();
    let before = count();
    let saves = ["new.npy", "old.npz", "new.safetensors"].map(|name| format!("eval arange(100000) -o {name}"));
    for line in saves.iter().map(String::as_str).chain(["check --bless stale.cinn"]) {
        // Passing the limit on a file's size raises a signal, and so ends the run at a known point.
        let limit = || {
            for (resource, most) in [(libc::RLIMIT_FSIZE, 4096), (libc::RLIMIT_CORE, 0)] {
                // SAFETY: the limit outlives the call.
                unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: most, rlim_max: most }) };
            }
            Ok(())
        };
        let mut command = folder.command(line);
        // SAFETY: `setrlimit` may be called between `fork` and `exec`.
        let status = unsafe { command.pre_exec(limit) }.status().unwrap();
        assert_eq!((status.signal(), count()), (Some(libc::SIGXFSZ), before), "{line}");
    }
    assert_eq!(folder.read("old.npz"), b"old");
    assert_eq!(folder.read("stale.cinn"), stale.as_bytes());
}

#[test]
fn a_safetensors_file_is_what_that_crate_would_write() {
    let folder = Folder::new();
    folder.prints("eval u8([1,2,3]),f64([[4],[5]]),f16(6),zeros(0),u8(7) -o out.safetensors");
    let written = folder.read("out.safetensors");
    let arrays = safetensors::SafeTensors::deserialize(&written).unwrap();
    assert_eq!((arrays.len(), arrays.tensor("out0").unwrap().data()), (5, &[1, 2, 3][..]));
    assert_eq!(written, safetensors::serialize(arrays.tensors(), None).unwrap());
}

#[test]
fn runs_a_def_without_types() {
    let folder = Folder::new();
    folder.write("total.py", "def total(x, axis=0, scale=1):\n    return scale * x.sum(axis)\n");
    assert_eq!(folder.prints("run total.py x=[[1,2],[3,4]]"), "[4 6]\n");
    assert_eq!(folder.prints("run total.py x=[[1,2],[3,4]] axis=None scale=0.5"), "5.0\n");
    let (status, _, error) = folder.outcome("run total.py x=[1] axes=0");
    assert!(status == Some(1) && error.contains("there is no parameter `axes`"), "{error}");
}

#[test]
fn bench_says_which_sizes_it_has_used() {
    let folder = Folder::new();
    folder.write("pair.cinn", "# sizes: m=7\ndef pair(x: f32[rows, n], w: f32[n, m]): return x @ w");
    for (arguments, sizes) in [
        ("scale.cinn", serde_json::json!({"rows": 4, "n": 8})),
        ("scale.cinn n=5 scale=2", serde_json::json!({"rows": 4, "n": 5})),
        ("pair.cinn x=plain.npy", serde_json::json!({"rows": 2, "n": 3, "m": 7})),
    ] {
        assert_eq!(folder.json(&format!("bench {arguments} --json"))[0]["sizes"], sizes);
    }
    let table = folder.prints("bench scale.cinn stored.npz");
    assert!(table.contains("rows=2 n=3") && table.contains("group 0: multiply"), "{table}");
    folder.fails("bench pair.cinn x=plain.npy n=4", 1, "`n` is 4, but is 3 in `x`");
    folder.fails("bench scale.cinn x=bfloat16.npy", 1, "bf16");
}

#[test]
fn bench_explain_and_check_take_the_arguments_of_run() {
    let folder = Folder::new();
    folder.write("total.py", "def total(x, axis=0):\n    x[0] += 1\n    return exp(x).sum(axis)\n");
    let report = folder.json("bench total.py x=plain.npy axis=None --json");
    assert_eq!(report[0]["sizes"], serde_json::json!({"x.shape[0]": 2, "x.shape[1]": 3}));
    assert!(folder.prints("explain total.py x=plain.npy axis=1").contains("exp"));
    assert!(folder.prints("explain scale.cinn x=plain.npy --emit plan").contains("[6,"));
    for line in ["check total.py x=plain.npy", "check scale.cinn x=plain.npy", "check total.py scale.cinn stored.npz"] {
        assert!(folder.prints(line).contains(": ok ("), "{line}");
    }
    for command in ["bench", "explain", "check"] {
        folder.fails(&format!("{command} total.py"), 1, "`x`");
        folder.fails(&format!("{command} total.py x=plain.npy axes=1"), 1, "`axes`");
    }
    folder.write("expects.py", "def k(x): return x\n#@ groups: Reduction\n");
    folder.fails("check expects.py x=plain.npy", 1, "with types");
}

#[test]
fn help_names_every_option() {
    let (_, _, refusal) = Folder::new().outcome("ops --options none=1");
    let names = refusal.split("the options are ").nth(1).unwrap().lines().next().unwrap().replace(" and ", ", ");
    let help = Folder::new().prints("--help");
    for name in names.split(", ") {
        assert!(help.contains(&format!(" {name}=")), "{name}");
    }
}
