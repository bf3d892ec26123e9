//! The HTML report in a real browser.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::formats::AWKWARD;
use crate::{load, model};

#[test]
#[ignore = "needs chromium"]
fn selecting_in_one_view_selects_in_all() {
    let folder = model(AWKWARD);
    let mut page = Vec::new();
    flowprobe_report::html(&load(&folder), &mut page).unwrap();
    page.extend(format!("<script>{}</script>", include_str!("browser.js")).bytes());
    let path = folder.path().join("report.html");
    fs::write(&path, page).unwrap();

    let mut browser = Command::new("chromium");
    browser.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]);
    browser.args(["--disable-background-networking", "--disable-component-update", "--window-size=1500,900"]);
    // Chromium's sandbox refuses to run as root.
    browser.args((path.metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
    browser.arg(format!("--user-data-dir={}", folder.path().join("profile").display())).arg("--dump-dom").arg(&path);
    let dom = String::from_utf8(browser.output().expect("chromium is on PATH").stdout).unwrap();

    let (_, seen) = dom.rsplit_once("<output id=\"seen\">").expect("the page's scripts ran to their end");
    let bytes: Vec<u8> = seen.split('<').next().unwrap().split(',').map(|byte| byte.parse().unwrap()).collect();
    let (stencil, spmv) = (["2"; 4], ["3"; 4]);
    let expected = json!({
        "selections": [stencil, spmv, stencil, spmv], "heading": format!("map {AWKWARD}"), "code": ["two"],
        "sorted": ["2", "3", "1", "0", "4"], "boxesWhenClosed": 1, "reopened": "3", "markup": 0,
        "bars": [["4", 5], ["3", 4]],
    });
    assert_eq!(serde_json::from_slice::<Value>(&bytes).unwrap(), expected);
}
