//! `hotrow items import` and `export`.

use serde_json::json;

use crate::support::{Engine, Output, Shop, assert_mentions, on_every_engine};

on_every_engine!(an_export_imports_unchanged_and_a_second_import_undoes_no_sale);

async fn import(shop: &Shop, file: impl AsRef<[u8]>, options: &[&str]) -> Output {
    std::fs::write(shop.folder.path().join("items.csv"), file).unwrap();
    shop.hotrow(&[&["items", "import", "items.csv"], options].concat()).await
}

async fn export(shop: &Shop) -> String {
    shop.hotrow(&["items", "export"]).await.exits(0).stdout
}

async fn an_export_imports_unchanged_and_a_second_import_undoes_no_sale(engine: Engine) {
    let (shop, api) = Shop::open(engine).await;
    for (n, text) in
        ["=1+1", "+cmd", "-1", "@x", "'=1", "'Tis", " padded ", "007", "a;=1,\"b\"", "1.2E+11"].into_iter().enumerate()
    {
        let store = ["hot", "normal"][n % 2];
        let description = format!("{text}\r\nmore\n");
        api.create(
            json!({"id": text, "stock": n, "title": text, "description": description, "price": 0, "store": store}),
        )
        .await;
    }
    let rules = json!({"per_buyer_limit": 2, "hold_seconds": 60, "public": true, "currency": "EUR", "ends_at": "2100-01-01T00:00:00.5+02:00"});
    api.patch("007", rules).await.expect("200");
    let file = export(&shop).await;
    for record in csv::Reader::from_reader(file.as_bytes()).records() {
        assert!(record.unwrap().iter().all(|cell| !cell.trim_start().starts_with(['=', '+', '-', '@'])), "{file}");
    }
    let (copy, copy_api) = Shop::open(engine).await;
    import(&copy, &file, &[]).await.exits(0);
    assert_eq!(copy_api.pages("/v1/items", 99).await, api.pages("/v1/items", 99).await);

    api.buy("007", "ann").await.expect("201");
    let during_the_sale = export(&shop).await;
    assert_mentions(&during_the_sale, &["\"reserved\",\"sold\"", "\"normal\",1,0\n"]);
    assert_mentions(&import(&shop, &during_the_sale, &[]).await.exits(0).stdout, &["left 10 unchanged"]);
    assert_mentions(
        &import(&shop, &file, &[]).await.exits(0).stdout,
        &["updated 0, left 10 unchanged", "stock of 1 existing item"],
    );
    let changes = "id,stock,price,title\n007,500,1999,\nnew,3,,New\n";
    assert_mentions(&import(&shop, changes, &["--dry-run"]).await.exits(0).stdout, &["Would create 1 item, update 1"]);
    api.get("/v1/items/new").await.expect("not_found");
    import(&shop, changes, &[]).await.exits(0);
    let item = api.get("/v1/items/007").await;
    let fields = ["available", "reserved", "price", "title", "per_buyer_limit"].map(|field| item[field].clone());
    assert_eq!(json!(fields), json!([6, 1, 1999, null, 2]), "a blank clears, and a missing column keeps");
    assert_mentions(
        &import(&shop, "id,stock,per_buyer_limit,public\n007,5\n", &[]).await.exits(1).stderr,
        &["ends early"],
    );
    shop.audit().await;
}

#[tokio::test]
async fn an_export_never_turns_an_item_with_variants_into_a_plain_one() {
    let (shop, api) = Shop::open(Engine::Sqlite).await;
    api.create(json!({"id": "shoe", "stock": 9, "variants": [{"id": "42"}]})).await;
    let exported = shop.hotrow(&["items", "export"]).await.exits(0);
    assert_mentions(&exported.stderr, &["lacks the stock and the variants of 1 item"]);
    assert_mentions(&import(&shop, &exported.stdout, &[]).await.exits(0).stdout, &["left 1 unchanged"]);
    let elsewhere = Shop::on(Engine::Sqlite).await;
    assert_mentions(&import(&elsewhere, &exported.stdout, &[]).await.exits(1).stderr, &["a new item needs one"]);
}

#[tokio::test]
async fn a_file_means_the_same_however_a_spreadsheet_saves_it() {
    let clean = "id,stock,title,price,per_buyer_limit,public\n007,0,\"Café, hot\",0,,false\nb,1200,B,,2,\n";
    let utf16: Vec<u8> =
        "\u{feff}id\tstock\ttitle\tprice\tper_buyer_limit\r\n007\t0\tCafé, hot\t0\t\r\nb\t1200\tB\t\t2\r\n"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
    let files = [
        clean.into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        clean.replace('\n', "\r").trim_end().into(),
        "sep=;\nBlack Friday;;\n;;\n ID ;Stock;TITLE;Price;Per Buyer Limit;Public;\n\n007;0;Café, hot;0;;FALSCH;\n;;;\nb; 1 200 ;B;;2,0\n\n".into(),
        utf16,
    ];
    for file in files {
        let shop = Shop::on(Engine::Sqlite).await;
        import(&shop, &file, &[]).await.exits(0);
        let rows: Vec<_> = export(&shop).await.lines().skip(1).map(|line| line.replace('"', "")).collect();
        assert_eq!(
            rows,
            ["007,0,Café, hot,,0,,,,,,false,false,false,normal,0,0", "b,1200,B,,,,2,,,,false,false,false,normal,0,0"]
        );
    }
}

#[tokio::test]
async fn every_fault_is_reported_with_its_row_and_column_and_nothing_is_written() {
    let shop = Shop::on(Engine::Sqlite).await;
    let file = "Our sale\r\n\r\nid,stock,price,starts_at,public,store,description,limt\r\n\
        fine,1,,,,,\"two\r\nlines\"\r\n\r\n\
        a,\"1,000\",19.99,01/02/2030,maybe\r\n\
        fine,1\r\n\
        b,,\r\n\
        c,1,,2030-11-29 00:00,\r\n\
        d,1,,,yes\r\n\
        e,1,,,,cold\r\n\
        4.00638E+12,1\r\n\
        ,1,,,,,,,stray\r\n\
        f,1,,,,,\"open\r\ng,1\r\n";
    let faults = [
        "row 3, column \"limt\": is not one of id, stock",
        "row 6, column stock: \"1,000\" is ambiguous",
        "row 6, column price: \"19.99\" has decimals",
        "row 6, column starts_at: \"01/02/2030\" is ambiguous",
        "row 6, column public: \"maybe\" must be true or false",
        "row 7, column id: \"fine\" is also in row 4",
        "row 8, column stock: a new item needs one",
        "row 9, column starts_at: \"2030-11-29 00:00\" is ambiguous",
        "row 10, column public: needs per_buyer_limit",
        "row 11, column store: no store is named \"cold\"",
        "row 12, column id: \"4.00638E+12\" is a number that a spreadsheet has rounded",
        "row 13, column id: \"\" is blank",
        "row 13, column 9: \"stray\" is under no heading",
        "row 14: a quote is opened here and never closed",
        "has 14 faults",
    ];
    assert_mentions(&import(&shop, file, &[]).await.exits(1).stderr, &faults);
    assert_mentions(
        &import(&shop, b"id,stock,title\na,1,Caf\xe9\n", &[]).await.exits(1).stderr,
        &["row 2: the file is not UTF-8"],
    );
    assert_mentions(&import(&shop, "sku,stock\na,1\n", &[]).await.exits(1).stderr, &["no header with an `id` column"]);
    let silent_misreads = [
        ("id,stock\na,1\nTotal,1\n", "row 3, column id: \"Total\" looks like a row of totals"),
        ("id,stock,description\na,1,\"Limited\nb,2,x\nc,3,24\"\n", "row 2: a quoted cell here holds"),
        ("id,stock\na,1\nid,stock,title\nb,2,B\n", "row 3, column stock"),
    ];
    for (file, fault) in silent_misreads {
        assert_mentions(&import(&shop, file, &[]).await.exits(1).stderr, &[fault]);
    }
    assert_eq!(export(&shop).await.lines().count(), 1);
}
