// Checks ledgerlake's anchors and proofs with Go's sumdb packages.
//
//	sumdb keygen NAME
//	sumdb anchor KEY ANCHOR HASH...   the events' hashes must give its root
//	sumdb event  KEY PROOF HASH
//	sumdb extend KEY PROOF OLDER
package main

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func number(line, prefix string) int64 {
	return must(strconv.ParseInt(strings.TrimPrefix(line, prefix), 10, 64))
}

func open(key, anchor string) tlog.Tree {
	signed := must(note.Open([]byte(anchor), note.VerifierList(must(note.NewVerifier(key)))))
	lines := strings.Split(signed.Text, "\n")
	return tlog.Tree{N: number(lines[1], ""), Hash: must(tlog.ParseHash(lines[2]))}
}

func hashes(lines []string) (all []tlog.Hash) {
	for _, line := range lines {
		all = append(all, must(tlog.ParseHash(line)))
	}
	return all
}

func root(events []string) tlog.Hash {
	var stored []tlog.Hash
	reader := tlog.HashReaderFunc(func(indexes []int64) (found []tlog.Hash, _ error) {
		for _, index := range indexes {
			found = append(found, stored[index])
		}
		return found, nil
	})
	for n, event := range events {
		data := must(hex.DecodeString(event))
		stored = append(stored, must(tlog.StoredHashes(int64(n), data, reader))...)
	}
	return must(tlog.TreeHash(int64(len(events)), reader))
}

func main() {
	if os.Args[1] == "keygen" {
		private, public, err := note.GenerateKey(rand.Reader, os.Args[2])
		check(err)
		fmt.Println(private, public)
		return
	}
	key, text, rest := os.Args[2], os.Args[3], os.Args[4:]
	head, anchor, _ := strings.Cut(text, "\n\n")
	lines := strings.Split(head, "\n")
	switch os.Args[1] {
	case "anchor":
		if open(key, text) != (tlog.Tree{N: int64(len(rest)), Hash: root(rest)}) {
			log.Fatal("the events give another tree")
		}
	case "event":
		tree, leaf := open(key, anchor), tlog.RecordHash(must(hex.DecodeString(rest[0])))
		if lines[0] != "c2sp.org/tlog-proof@v1" || !strings.HasPrefix(lines[1], "extra ") {
			log.Fatal("not a tlog-proof")
		}
		check(tlog.CheckRecord(hashes(lines[3:]), tree.N, tree.Hash, number(lines[2], "index "), leaf))
	case "extend":
		tree, older := open(key, anchor), open(key, rest[0])
		check(tlog.CheckTree(hashes(lines[1:]), tree.N, tree.Hash, number(lines[0], "old "), older.Hash))
	default:
		log.Fatal("unknown command")
	}
}
