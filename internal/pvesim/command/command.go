// Package command is the program fleet-vms-sim. It runs the simulator on loopback until
// it is told to stop. Once it answers, it prints one line of JSON that says where.
package command

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"fleet.vms/internal/pvesim"
)

type settings struct {
	cluster     pvesim.Options
	controlPort int
	lifetime    time.Duration
	layout      string
	nodesGiven  bool
}

// Main reads the flags and serves. It exits with 1 if that fails.
func Main() {
	if err := run(parseFlags()); err != nil {
		fmt.Fprintln(os.Stderr, "fleet-vms-sim:", err)
		os.Exit(1)
	}
}

func parseFlags() settings {
	var s settings
	flag.IntVar(&s.cluster.Port, "port", 0, "the API's port; 0 takes a free one")
	flag.IntVar(&s.controlPort, "control-port", 0, "the control API's port; 0 takes a free one")
	nodes := flag.String("nodes", "pve1,pve2,pve3", "the nodes' names, with commas between")
	flag.StringVar(&s.cluster.Token, "token", pvesim.DefaultToken, "the API token, which holds every privilege")
	flag.DurationVar(&s.cluster.Latency, "latency", 0, "time added to every request")
	flag.DurationVar(&s.cluster.TaskTime, "task-time", 0, "how long each task runs")
	flag.DurationVar(&s.cluster.StartTime, "start-time", 0, "how much longer the start of a guest runs")
	flag.DurationVar(&s.cluster.Agent.BootDelay, "boot-delay", 0, "how long a guest agent is silent after a start")
	flag.DurationVar(&s.lifetime, "lifetime", 0, "end by itself after so long; 0 never does")
	flag.StringVar(&s.layout, "layout", "", "a JSON `file` of the nodes, bridges, stores and files; instead of -nodes")
	flag.Float64Var(&s.cluster.TimeScale, "time-scale", 1, "shortens a slow guest's shutdown, and the wait for it")
	flag.Parse()
	flag.Visit(func(f *flag.Flag) { s.nodesGiven = s.nodesGiven || f.Name == "nodes" })
	s.cluster.Nodes = strings.FieldsFunc(*nodes, func(r rune) bool { return r == ',' || r == ' ' })
	return s
}

// options reads the layout, if there is one.
func (s settings) options() (options pvesim.Options, err error) {
	options = s.cluster
	switch {
	case !(options.TimeScale > 0 && options.TimeScale <= 1):
		err = fmt.Errorf("-time-scale is %v. Give a number above 0 and at most 1, such as 0.01", options.TimeScale)
	case s.layout != "" && s.nodesGiven:
		err = errors.New("-nodes and -layout both name the nodes. Leave out -nodes")
	case s.layout != "":
		options.Nodes = nil
		options.Layout, err = pvesim.ReadLayout(s.layout)
	}
	return options, err
}

func run(s settings) error {
	options, err := s.options()
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if s.lifetime > 0 {
		defer time.AfterFunc(s.lifetime, stop).Stop()
	}
	cluster, err := pvesim.New(options)
	if err != nil {
		return err
	}
	defer cluster.Close()

	address := net.JoinHostPort("127.0.0.1", strconv.Itoa(s.controlPort))
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("starting the control API: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("/", cluster.Control())
	mux.HandleFunc("POST /quit", func(http.ResponseWriter, *http.Request) { stop() })
	control := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	go func() { _ = control.Serve(listener) }()

	err = json.NewEncoder(os.Stdout).Encode(map[string]any{
		"endpoint": cluster.Endpoint(), "token": cluster.Token(), "nodes": cluster.Nodes(),
		"control": "http://" + listener.Addr().String(), "certificate": string(cluster.CertificatePEM()),
		"pid": os.Getpid(),
	})
	if err != nil {
		return fmt.Errorf("printing the endpoint: %w", err)
	}
	<-ctx.Done()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	return control.Shutdown(grace)
}
