package lifecycle

import (
	"reflect"
	"testing"

	"fleet.vms/internal/storage/journal"
)

// This text must never change: later releases have to settle what this one began.
const formatOne = `{"format":1,"run":"R","entries":[
{"begin":{"address":"a","action":"create","provider":"p","time":"2026-12-25T08:00:00Z",
 "detail":{"vmid":100,"node":"pve1","name":"a","uuid":"5b0c1f0e-6d0a-4a53-9d5e-0c8f6a1b7e42"}}},
{"owe":{"address":"b","reasons":["cores 2 -> 4"],"time":"2026-12-25T08:00:00Z",
 "detail":{"provider":"p","vmid":101,"node":"pve2","pid":4242,"uptime":900,"agent":2,"pending":true,"digest":"d"}}}]}`

func TestDetailsInFormatOneAreRead(t *testing.T) {
	j := journal.New(nil, "")
	if _, err := j.Load(func() ([][]byte, error) { return [][]byte{[]byte(formatOne)}, nil }); err != nil {
		t.Fatal(err)
	}
	if got := readIntents(j)["a"].claim; got != (claim{VMID: 100, Node: "pve1", Name: "a", UUID: "5b0c1f0e-6d0a-4a53-9d5e-0c8f6a1b7e42"}) {
		t.Errorf("got %+v", got)
	}
	want := debt{
		Provider: "p", VMID: 101, Node: "pve2", PID: 4242, Uptime: 900, Agent: addressed, Pending: true, Digest: "d",
		address: "b", reasons: []string{"cores 2 -> 4"},
	}
	if got := readDebts(j)[identity{"p", 101}]; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}
