//! A pak's own charts, and the built pak.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use eks_broker_catalog::{ChartArchive, ChartOrigin, Digest, Environment, Pak, Problem};
use serde_json::json;
use tempfile::TempDir;

use crate::files::{MANIFEST, SERVICE};
use crate::{GUID, ZONE, assert_says, resolve_as};

const OWN: &str = "charts:\n  notes: {path: charts/notes, version: 1.0.0}\n";
const CHART: &str = "apiVersion: v2\nname: notes\nversion: 1.0.0\n";

fn write(folder: &Path, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, bytes).unwrap();
    path
}

fn files() -> [(&'static str, String); 4] {
    [
        ("manifest.yml", format!("{MANIFEST}{OWN}")),
        ("service.yml", SERVICE.into()),
        ("charts/notes/Chart.yaml", CHART.into()),
        ("charts/notes/templates/a.yaml", "# one\n".into()),
    ]
}

fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files() {
        write(folder.path(), name, text);
    }
    folder
}

fn try_build(folder: &Path) -> Result<Vec<u8>, Problem> {
    build_pak(&Pak::load(folder).unwrap())
}

/// With an empty chart for each that is in a repository.
fn build_pak(pak: &Pak) -> Result<Vec<u8>, Problem> {
    let charts = pak.pins.charts.iter().map(|(name, pin)| {
        let chart = pak.charts.read(name, pin).unwrap_or_else(|| {
            let empty = tempfile::tempdir().unwrap();
            write(empty.path(), "Chart.yaml", format!("version: {}", pin.version));
            ChartArchive::read(empty.path())
        });
        (name.clone(), chart.unwrap())
    });
    pak.build(&charts.collect::<BTreeMap<_, _>>(), ChartOrigin::ChartsDir)
}

fn build(folder: &Path) -> Vec<u8> {
    try_build(folder).unwrap()
}

fn open(bytes: &[u8]) -> Result<Pak, String> {
    let folder = tempfile::tempdir().unwrap();
    Pak::load(&write(folder.path(), "team.pak", bytes)).map_err(|error| error.to_string())
}

fn replace(bytes: &[u8], from: &str, to: &str) -> Vec<u8> {
    assert_eq!(from.len(), to.len());
    let mut windows = bytes.windows(from.len());
    let at = windows.position(|part| part == from.as_bytes()).unwrap();
    [&bytes[..at], to.as_bytes(), &bytes[at + to.len()..]].concat()
}

#[test]
fn the_same_inputs_build_the_same_bytes() {
    let other = tempfile::tempdir().unwrap();
    for (name, text) in files().into_iter().rev() {
        let saved = if name.starts_with("charts") {
            text
        } else {
            format!("\u{feff}{}", text.replace('\n', "\r\n"))
        };
        let file = fs::File::open(write(other.path(), name, saved)).unwrap();
        file.set_permissions(fs::Permissions::from_mode(0o700)).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_hours(9)).unwrap();
    }
    for stray in [".env", "charts/notes/.git/HEAD", "charts/notes/templates/.a"] {
        write(other.path(), stray, "not named by the pak");
    }
    let first = build(folder().path());
    assert!(first == build(other.path()));

    let again = write(other.path(), "again.pak", &first);
    assert!(first == build(&again));
    write(other.path(), "charts/notes/templates/a.yaml", "# two\n");
    assert!(first != build(other.path()));
}

#[test]
fn a_built_pak_offers_what_its_folder_does_and_pins_every_chart() {
    let folder = folder();
    let bytes = build(folder.path());
    let source = Pak::load(folder.path()).unwrap();
    let built = open(&bytes).unwrap();
    assert_eq!(built.built.unwrap().digest, Digest::of(&bytes));
    let [from_source, from_built] =
        [&source, &built].map(|pak| &pak.catalog.services()[0].plans[0]);
    assert_eq!(from_source.maintenance_version(), from_built.maintenance_version());
    let spec = resolve_as(from_built, GUID, ZONE, &json!({})).unwrap();
    assert!(spec.pins.charts.len() >= 5);
    for (name, pin) in &spec.pins.charts {
        // The file has gone by now, as when a deployment replaces it.
        let chart = built.charts.read(name, pin).unwrap().unwrap();
        assert_eq!(pin.expected(), Some(chart.digest()));
        assert_eq!(pin.identity(), source.pins.charts[name].identity());
        assert!(built.charts.holds(name, &source.pins.charts[name]));
    }
}

#[test]
fn an_edited_chart_is_another_chart() {
    let folder = folder();
    let before = Pak::load(folder.path()).unwrap();
    write(folder.path(), "charts/notes/templates/a.yaml", "# two\n");
    let after = Pak::load(folder.path()).unwrap();
    let old = &before.pins.charts["notes"];
    let new = &after.pins.charts["notes"];
    assert_ne!(old.identity(), new.identity());
    assert!(after.charts.holds("notes", new) && !after.charts.holds("notes", old));
    assert_says(before.charts.read("notes", old).unwrap(), &["has changed"]);
}

#[test]
fn a_change_anywhere_in_a_built_pak_is_refused() {
    let bytes = build(folder().path());
    // A prime stride meets headers, contents and padding alike.
    for at in (0..bytes.len()).step_by(101) {
        let mut changed = bytes.clone();
        changed[at] ^= 1;
        assert!(open(&changed).is_err(), "byte {at}");
    }
    for length in (0..bytes.len()).step_by(512).chain([bytes.len() - 1]) {
        assert_says(open(&bytes[..length]), &["team.pak: is cut short"]);
    }
    for (changed, words) in [
        (
            replace(&bytes, "description: Small", "description: Large"),
            "\"pak/service.yml\" does not match its digest",
        ),
        ([&bytes[..], &[0; 512]].concat(), "added at its end"),
        (replace(&bytes, "\"format\": 2", "\"format\": 3"), "has format 3"),
        (b"PK\x03\x04 and so on".into(), "eks-broker pak init"),
        (b"\x1f\x8b\x08".into(), "gzip"),
    ] {
        assert_says(open(&changed), &[words]);
    }

    let folder = tempfile::tempdir().unwrap();
    let path = write(folder.path(), "huge", &bytes);
    let file = fs::File::options().write(true).open(&path).unwrap();
    file.set_len(1 << 30).unwrap();
    assert_says(Pak::load(&path), &["128 MiB"]);
}

#[test]
fn a_path_that_leaves_a_built_pak_is_refused_though_its_index_is_in_order() {
    let bytes = build(folder().path());
    let index = |bytes: &[u8]| {
        let text = bytes[3 * 512..].split(|byte| *byte == 0).next().unwrap();
        Digest::of(text).to_string()
    };
    let changed = replace(&bytes, "pak/service.yml", "../xservice.yml");
    let changed = replace(&changed, &index(&bytes), &index(&changed));
    assert_says(open(&changed), &["leads out of the pak"]);
}

#[test]
fn a_chart_of_the_paks_own_is_checked() {
    let wrong = Digest::of(b"other");
    let needy = format!("{CHART}dependencies: [{{name: base}}]\n");
    for (entry, chart, words) in [
        ("path: charts/notes, version: 1.1.0", CHART, "\"1.0.0\" in its Chart.yaml"),
        ("path: absent, version: 1.0.0", CHART, "cannot be read"),
        ("path: charts, version: 1.0.0", CHART, "no Chart.yaml"),
        ("path: ../notes, version: 1.0.0", CHART, "inside the manifest's"),
        ("path: service.yml, version: 1.0.0", CHART, "not a whole chart"),
        ("path: charts/notes, version: 1.0.0", &needy, "helm dependency build"),
        ("version: 1.0.0", CHART, "either a repository or a path"),
        ("path: charts/notes, version: 1.0.0, digest: abc", CHART, "not a digest"),
        (
            &format!("path: charts/notes, version: 1.0.0, digest: '{wrong}'"),
            CHART,
            "is pinned at sha256:",
        ),
    ] {
        let folder = folder();
        let manifest = format!("{MANIFEST}charts:\n  notes: {{{entry}}}\n");
        write(folder.path(), "manifest.yml", manifest);
        write(folder.path(), "charts/notes/Chart.yaml", chart);
        assert_says(Pak::load(folder.path()), &["manifest.yml:7: ", words]);
    }
}

#[test]
fn a_charts_values_must_be_a_mapping_that_helm_can_read() {
    let with = |file: &str, values: &str| {
        let folder = folder();
        write(folder.path(), &format!("charts/notes/{file}"), values);
        Pak::load(folder.path())
    };
    for file in ["values.yaml", "charts/base/values.yaml"] {
        for values in [
            "a: [",
            "a: b\n c: d",
            "a: *b",
            "- a",
            "a",
            "a: 1\n{{- if .b }}\n",
            "a: [1, 2\nb: 3",
            "a: {b: 1\nc: 2",
            "a:\n\tb: 1",
            "a:\n  b: 1\n\tc: 2",
            "a: 1\nb\nc: 2",
            "a: @b",
            "a: {{ .Values.b }}",
            "a: 1\n---\n- b\n",
            "a: 1\n--- b: 2\n",
            "a: 1\n\t# b\n",
            "a: .inf",
            "~: a",
            "a: {<<: b}",
            "a: &a [*a]",
            "a: \u{1}",
        ] {
            assert_says(with(file, values), &["manifest.yml:7: ", file, "cannot be read"]);
        }
    }
    for values in [
        "",
        "# None\n",
        "---\n",
        "{}",
        "\u{feff}a: 1\r\n",
        "a: 1\na: 2\nb: {c: 1, c: 2}",
        "a: 1\n---\nb: 2",
        "1: a\ntrue: 12e4567\nb: !own c",
        "a: &a {b: 1}\nc: {<<: *a}",
        "a:\n  b: [\n    c,\n  ]\n  d: {\n  e: f\n  }\n",
        "a:\n  b: \"c\n  d\"\n",
        "a:\tb\n",
        "a: {\n\tb: c\n}\n",
        "a: \"b\"# c\nd: [e]# f\n",
        "a: 1\n--- # b\nc: 2\n...\n[",
        "a: \"it\\'s\"\nb: 123456789012345678901234567890",
        "a: &a {b: 1}\nc: &a {b: 2}\nd: {<<: *a}\ne: &e f",
        "a: !!int 0644\n'<<': b\n.inf: {\"c\":}",
        "a: {b: c:}\n",
        "1.5: a\nb: !!binary aGk=\nc: !own {d: e}\n",
        "a: &a {b: 1}\nc: {<<: [*a, *a], <<: *a}",
        "a: &k b\n*k: c\n",
        "é: &k b\nc:\n  *k: d\n",
        "a:\n|\n  b\n",
        &"a: b\n".repeat(300_000),
    ] {
        with("values.yaml", values).unwrap_or_else(|error| panic!("{values:?}: {error}"));
    }
    assert_says(with("values.yaml", "a: 1\n---\nb: 2\n---\nc: 3\nd: @\n"), &["line 6"]);
    assert_says(with("values.yaml", &"[".repeat(1 << 20)), &["255 levels"]);
    for values in [&b"# caf\xe9\na: 1\n"[..], b"\xff\xfea\0:\0 \x001\0"] {
        let folder = self::folder();
        write(folder.path(), "charts/notes/values.yaml", values);
        assert_says(Pak::load(folder.path()), &["values.yaml", "save it as UTF-8"]);
    }
    with("files/values.yaml", "a: [").unwrap();
    with("charts/_old/values.yaml", "a: [").unwrap();
}

#[test]
fn a_broker_serves_a_pak_whatever_its_charts_values() {
    let folder = folder();
    write(folder.path(), "charts/notes/values.yaml", "a: [");
    let environment = Environment::default();
    assert_says(Pak::validate(folder.path(), &environment), &["values.yaml"]);
    let served = Pak::load_in(Some(folder.path()), &environment).unwrap();
    // As an earlier release built it.
    open(&build_pak(&served).unwrap()).unwrap();
}

#[test]
fn an_empty_class_in_a_helmignore_matches_nothing() {
    let folder = folder();
    write(folder.path(), "charts/notes/.helmignore", "Chart.yam[]\n");
    open(&build(folder.path())).unwrap();
}

#[test]
fn every_mistake_in_a_chart_is_reported() {
    for (file, text) in [
        ("Chart.yaml", format!("{CHART}dependencies: [{{name: a}}, {{name: b}}]")),
        (".helmignore", "[a\n**/b".into()),
    ] {
        let folder = folder();
        write(folder.path(), &format!("charts/notes/{file}"), text);
        let error = Pak::load(folder.path()).unwrap_err();
        assert_eq!(error.problems().len(), 2, "{error}");
    }
}

#[test]
fn a_chart_may_be_an_archive_and_must_have_the_manifests_digest() {
    let folder = folder();
    let chart = ChartArchive::read(&folder.path().join("charts/notes")).unwrap();
    write(folder.path(), "notes.tgz", chart.bytes());
    let pin = |place: &str| {
        let entry = format!("{place}, version: 1.0.0, digest: '{}'", chart.digest());
        let manifest = format!("{MANIFEST}charts:\n  notes: {{{entry}}}\n");
        write(folder.path(), "manifest.yml", manifest);
        try_build(folder.path())
    };
    assert!(pin("path: ./notes.tgz").is_ok());
    let elsewhere = pin("repository: 'https://127.0.0.1:1'");
    assert_says(elsewhere, &["the chart notes has the digest"]);
}

#[test]
fn links_may_not_leave_the_pak() {
    let folder = folder();
    let outside = tempfile::tempdir().unwrap();
    let pak = folder.path();
    let private = write(outside.path(), "private", SERVICE);
    fs::rename(pak.join("service.yml"), pak.join("real.yml")).unwrap();
    symlink("real.yml", pak.join("service.yml")).unwrap();
    assert!(Pak::load(pak).is_ok());

    for (link, target, words) in [
        ("charts/notes/again", Path::new("."), "a link to a folder"),
        ("charts/notes/values.yaml", &private, "leads out of the pak"),
        ("service.yml", &private, "leads out of the pak"),
    ] {
        fs::remove_file(pak.join(link)).ok();
        symlink(target, pak.join(link)).unwrap();
        assert_says(Pak::load(pak), &[words]);
        fs::remove_file(pak.join(link)).unwrap();
    }
}

#[test]
fn the_pak_of_each_format_opens_whole() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures");
    let bytes = build(folder().path());
    let newest = open(&bytes).unwrap().built.unwrap().format;
    for format in 1..=newest {
        let path = fixtures.join(format!("format-{format}.pak"));
        // A fixture is written once, by the release that brings its format.
        if !path.exists() && format == newest && std::env::var_os("EKS_BROKER_REGENERATE").is_some()
        {
            fs::write(&path, &bytes).unwrap();
        }
        let pak = Pak::load(&path).unwrap();
        assert_eq!(pak.built.unwrap().format, format);
        let plan = &pak.catalog.services()[0].plans[0];
        resolve_as(plan, GUID, ZONE, &json!({})).unwrap();
        let chart = pak.charts.read("notes", &pak.pins.charts["notes"]);
        chart.unwrap().unwrap().check("1.0.0").unwrap();

        // Building it again makes no chart its repository's.
        let pins = pak.pins.charts.iter();
        let held = pins.map(|(name, pin)| (name.clone(), pak.charts.read(name, pin)));
        let held = held.map(|(name, chart)| (name, chart.unwrap().unwrap()));
        let again = open(&pak.build(&held.collect(), ChartOrigin::Repository).unwrap());
        for pak in [&pak, &again.unwrap()] {
            let origin = |name| pak.charts.origin(name, &pak.pins.charts[name]).unwrap();
            let fetched = match format {
                1 => ChartOrigin::Unrecorded,
                _ => ChartOrigin::ChartsDir,
            };
            assert_eq!(origin("notes"), ChartOrigin::Pak);
            assert_eq!(origin("solr-operator"), fetched);
        }
    }
}
