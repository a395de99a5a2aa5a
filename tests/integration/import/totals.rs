//! Rows of totals, and rows that only look like them.

use ledgerlake::{ErrorKind, ImportOptions};

use super::{read, read_with};
use crate::support::refused;

#[tokio::test]
async fn a_row_of_totals_is_told_by_its_shape_in_any_language() {
    let long = format!("k,n\n{}Insgesamt,30000\n", "a,1.5\n".repeat(20_000));
    for (file, line) in [
        ("Konto;Betrag\nMiete;700,00\nStrom;64,30\nGesamt;764,30\n", 4),
        ("k,n\na,1200\nb,350\n合計,1550\nExported today,\n", 4),
        ("k,n\na,4\nb,9\nc,3\nYhteensä,16\n", 5),
        ("k,n\na,$700.00\nb,($64.30)\n,$635.70\n", 4),
        ("k,n,m\na,3,8\nb,4,1\nИтого,7,\n", 4),
        ("day,n\n2026-03-01,1\n2026-03-02,2\nRazem,3\n", 4),
        ("day,what,n,mean\n2026-03-01,a,700.5,2\n2026-03-02,b,64,4\n,Celkem,764.5,3\n", 4),
        // The parts are rounded.
        ("k,n\na,333.33\nb,333.33\nc,333.33\nSomma,1000.00\n", 5),
        // The first of several subtotals.
        ("k,n\na,10.25\nb,7.10\nc,30.01\nJanuar,47.36\nd,1\ne,2\nFebruar,3\n", 5),
        ("k,n\na,10\nb,20\nGrand Total,30\n", 4),
        ("k,n\na,1204\nb,877\nc,3410\nAlle,5492\n", 5),
        ("k,n\na,1200.50\nb,-1000.25\nc,-200.25\nTotal,0.00\n", 5),
        ("k,n\na,4.5\nb,6.5\nc,1.0\nTotal,4.0\n", 5),
        ("k;n;c\na;-1.200,00;EUR\nb;3.087,20;EUR\nc;-87,13;EUR\nSumme;1.800,07;EUR\n", 5),
        ("k,n,share\na,1200,40%\nb,1700,60%\nGesamt,2900,100%\n", 4),
        ("k;n\na;1.200,00\nb;87,20\nZwischensumme;1.287,20\nc;1\nSumme;1.288,20\n", 4),
        (&long, 20_002),
    ] {
        let words =
            format!("line {line}: this looks like a row of totals; --last-line {}", line - 1);
        refused(read(file).await, ErrorKind::BadInput, &words);
        let rows =
            read_with("a.csv", file, ImportOptions::new().last_line(line - 1)).await.unwrap();
        assert_eq!(rows.len() as u64, line - 1);
    }
    let on_top = "k,n\nAlle,47.36\na,10.25\nb,7.10\nc,30.01\n";
    refused(
        read(on_top).await,
        ErrorKind::BadInput,
        "line 2: this looks like the totals of the rows below",
    );
}

#[tokio::test]
async fn rows_that_add_up_by_chance_are_data() {
    for file in [
        "id,name\n1,a\n2,b\n3,c\n",
        "id,name,note\n1,a,x\n2,b,y\n3,c,\n",
        "k,n\na,100\nb,200\nc,300\n",
        "k,n\na,2\nb,3\nc,5\n",
        "k,n\na,19.99\nb,19.99\nc,39.98\n",
        "id,k,n\n1,a,10.5\n2,b,20.25\n3,c,30.75\n",
        "day,n\n2026-03-01,700.5\n2026-03-02,64\n2026-03-03,764.5\n",
        "k,n\na,700\nb,64\nc,764\nd,5\n",
        "company,n\nShell,700\nEni,64\nTotal,90\n",
        "id,note,n\n1,a,-5\n2,b,6\n3,c,7\n4,sum due,8\n",
        "day,k,n\n2026-01-01,Shell,40\n2026-01-02,Aral,60\n2026-01-03,Total SE,100\n2026-01-04,Esso,31\n",
        "id,k,n,note\n1,a,1,x\n2,b,1,y\n3,c,1,z\n4,d,7,w\n5,e,10,\n",
        "n\n700\n64\n764\n",
    ] {
        assert_eq!(read(file).await.expect(file).len(), file.lines().count());
    }
}
