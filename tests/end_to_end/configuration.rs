use crate::support::Folder;

const CHECK: &str = "[[check]]\nid = \"one\"\nrun = \"true\"\n";

#[test]
fn a_mistake_is_shown_with_its_line_and_the_likely_fix() {
    let cases = [
        ("timeot = \"1m\"", "did you mean `timeout`?"),
        ("timeout = 60", "give a unit"),
        ("timeout = \"soon\"", "such as \"90s\""),
        ("reports = \"junit.xml\"", "`reports = [\"junit.xml\"]`"),
        ("format = \"sariff\"", "did you mean `sarif`?"),
        ("format = sarif", "put the value in quotes"),
        ("fail_on = \"error\"", "it belongs under `[gate]`"),
        ("needs = [\"onw\"]", "did you mean `one`?"),
        ("needs = [\"one\"]", "form a cycle"),
        ("pattern = \"(?<message>\\d+)\"", "use single quotes"),
        ("pattern = '(?<mesage>.+)'", "did you mean `message`?"),
        ("links = { docs = \"http://example.com\" }", "`https://` address"),
        ("dir = “src”", "use straight quotes"),
    ];
    for (line, fix) in cases {
        let folder = Folder::new();
        folder
            .write("checkpost.toml", format!("{CHECK}{line}\n"))
            .check(&[])
            .exits(2)
            .says("checkpost.toml:4:")
            .says(line)
            .says(fix);
    }
    let like_a_key = CHECK.replace("one", "sk-admin-dashboard-integration-tests");
    Folder::new().write("checkpost.toml", like_a_key).check(&[]).exits(2).says("has the form of a credential");
    Folder::new()
        .write("checkpost.toml", CHECK.repeat(2))
        .check(&[])
        .exits(2)
        .says("checkpost.toml:5:")
        .says("two checks have this id");
    Folder::new()
        .write("checkpost.toml", CHECK.replace("[[check]]", "[check]"))
        .check(&[])
        .exits(2)
        .says("double brackets");
}

#[test]
fn a_file_that_windows_saved_reads_the_same() {
    let text = format!("\u{feff}{CHECK}format = \"exit-code\"\n").replace('\n', "\r\n");
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into_bytes(), utf16] {
        Folder::new().write("checkpost.toml", bytes).check(&[]).exits(0);
    }
}

#[test]
fn a_multi_line_command_that_windows_saved_runs_the_same() {
    let text = "[[check]]\nid = 'one'\nformat = 'exit-code'\nrun = '''\ntouch made\ntest -e made -a 1 = 1\n'''\n";
    Folder::new().write("checkpost.toml", text.replace('\n', "\r\n")).check(&[]).exits(0);
}

#[test]
fn an_ignored_name_matches_at_any_depth_unless_it_is_anchored() {
    let refused = ["", ".", "./", "/", "../src", "src/../src", "!gen"].map(|glob| (glob, 2));
    let files = [("a.py", 0), ("a.py/", 1)];
    let read = [("gen", 0), ("gen/", 0), ("./gen", 1), ("/gen", 1), ("./src/gen", 0), (r".\.\src//./gen\", 0)];
    for (glob, code) in read.into_iter().chain(files).chain(refused) {
        let check = format!("[[check]]\nid = 'one'\nrun = 'echo src/gen/a.py:1:1: E1 no'\nignore = ['{glob}']");
        Folder::new().write("checkpost.toml", check).check(&[]).exits(code);
    }
}
