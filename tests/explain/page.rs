//! The page, as text and in headless Chromium where that is installed.

use crate::{SWEEPS, WAVE, output, pleach};
use itertools::Itertools;
use pleach::Options;
use std::process::Command;

const HOSTILE: &str = "# </div></script><script>document.title = 'taken'</script><img src=x> &lt; \" {name} $1
kernel script(n: i64, inout λ: f64[n], inout img: f64[n]) {
  for i in 1..n { if img[i]<img[i-1] { λ[i] += λ[i-1] } } # <!-- <b>
}";

/// The lines that `script` logs once the page has loaded. None without Chromium.
fn browse(page: &str, script: &str) -> Option<Vec<String>> {
    Command::new("chromium").arg("--version").output().ok()?;
    let folder = tempfile::tempdir().unwrap();
    let driver = format!(
        "<script>{{ const lines = [], log = (...all) => lines.push(all.join(' ')), all = (it) => [...document.querySelectorAll(it)];
         const point = (it) => it.dispatchEvent(new MouseEvent('mouseover', {{ bubbles: true }}));
         {script}; document.body.textContent = '@@' + lines.join('@@') + '@@' }}</script></body>"
    );
    std::fs::write(folder.path().join("page.html"), page.replace("</body>", &driver)).unwrap();
    let flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --user-data-dir=user --dump-dom";
    let [dom, _] = output(
        Command::new("chromium").args(flags.split(' ')).arg(folder.path().join("page.html")).current_dir(&folder),
    );
    let pieces = dom.split("@@").map(String::from).collect_vec();
    Some(pieces[1..pieces.len() - 1].to_vec())
}

#[test]
fn the_lines_of_the_c_lead_back_to_their_statements() {
    let compiled = pleach::compile(&pleach::parse(WAVE).unwrap(), &Options::default()).unwrap();
    let lines = pleach::lower::trace::lines(&compiled.program, &compiled.tree, &compiled.function);
    assert_eq!(lines.iter().map(|line| &line.0).join("\n") + "\n", compiled.c.source);
    let names = compiled.tree.root.equations().map(|id| compiled.program.statement_name(id)).collect_vec();
    let stores = lines.iter().filter(|line| line.0.contains("(&snap_row[")).flat_map(|line| &line.1).unique();
    assert!(stores.clone().count() == 2 && stores.into_iter().all(|&leaf| names[leaf].starts_with("snap")));
    assert!((0..names.len()).all(|leaf| lines.iter().any(|line| line.1.contains(&leaf))));
}

#[test]
fn the_panes_are_linked_and_the_tree_folds() {
    let page = pleach("dump -O0 --format html --set n=100", "k.pleach", SWEEPS);
    assert!(page.contains("at n = 100") && !page.contains("http:") && !page.contains("https:"));
    let script = "
        const lit = () => log(all('#source .lit').map((it) => it.dataset.line), all('#tree .equation.lit b').map((it) => it.textContent[4]),
          all('#c .lit').map((it) => it.textContent.match(/^ *(.)\\[/)?.[1]).join(''), all('.box.lit').map((it) => it.dataset.row));
        const shown = () => log(all('#tree .equation').filter((it) => it.checkVisibility()).length);
        point(all('#source .line')[2]); lit();
        all('#c .line').find((it) => /^ *a\\[/.test(it.textContent)).click(); lit();
        point(all('#source .line')[2]); lit();
        document.dispatchEvent(new KeyboardEvent('keydown', { key: 'Escape' })); log(all('.lit').length);
        all('summary b')[0].click(); lit(); shown();
        all('summary')[1].click(); shown();
        all('#collapse')[0].click(); shown();
        all('#source .line')[3].click(); shown();
        all('#expand')[0].click(); shown();
        log(all('#graph .arc').length, all('#space .point').length, all('#roofline .mark').length)";
    if let Some(lines) = browse(&page, script) {
        let expected = ["3 b b 0", "4 a a 1", "4 a a 1", "0", "3,4 b,a ba 0,1", "2", "1", "0", "1", "2", "5 96 1"];
        assert_eq!(lines, expected);
    }
}

#[test]
fn users_text_stays_text() {
    let page = pleach("dump --format html", "<img src=y>\".pleach", HOSTILE);
    assert_eq!(
        [page.matches("<script").count(), page.matches("<img").count(), page.matches("<!--").count()],
        [1, 0, 0]
    );
    let script =
        "log(document.title, all('img').length, all('#source .line').map((it) => it.textContent).join(' ').length)";
    if let Some(lines) = browse(&page, script) {
        assert_eq!(lines, [format!("script · Pleach 0 {}", HOSTILE.chars().count())]);
    }
}
