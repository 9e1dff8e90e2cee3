use super::output::{FailOn, Format};
use super::*;
use crate::model::{Kind, ObjectRef};

#[test]
fn a_finding_in_no_file_names_its_object_and_shows_the_hpas_status() {
    let hpa = Meta::new(ObjectRef::new(Kind::Hpa, "web"), "shop".into());
    let findings = vec![Entry::unexplained(&hpa, "FailedGetScale: \u{1b}[2Jno")];
    let report = Report {
        scope: "1 namespace".to_owned(),
        findings,
        ..Report::default()
    };
    let mut text = Vec::new();
    Format::Text
        .write(&report, FailOn::Deny, false, &mut text)
        .unwrap();
    insta::assert_snapshot!(String::from_utf8(text).unwrap(), @r"
    warning[hpa-status]: HPA web reports that it cannot scale, and no rule explains why
     |
     = namespace: shop
     = status: FailedGetScale: \u{1b}[2Jno
     = fix: read its events: kubectl describe hpa/web -n shop

    Checked 1 namespace: 1 warning.
    ");
}
