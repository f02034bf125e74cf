# Installs and builds the peers, and races them. `make bench` at the top calls this.
PEERS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ebbctl-peers
EIGEN ?= /usr/include/eigen3
BIN   := $(abspath ../../bin)

CXXFLAGS := -std=c++17 -O3 -march=native -ffast-math -DNDEBUG

.PHONY: race
race: $(BIN)/peers/eigen $(BIN)/peers/onnx
	cd ../.. && go run -tags peers ./bench/peers -python $(PEERS)/bin/python $(ARGS)

$(PEERS)/bin/python:
	micromamba create -qy -p $(PEERS) --override-channels -c conda-forge python=3.12 pytorch-cpu casadi onnxruntime-cpp onnx

$(BIN)/peers/eigen: native/eigen.cpp native/peer.h
	mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) -I$(EIGEN) -o $@ $<

$(BIN)/peers/onnx: native/onnx.cpp native/peer.h $(PEERS)/bin/python
	mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) -I$(PEERS)/include/onnxruntime/core/session -o $@ $< -L$(PEERS)/lib -Wl,-rpath,$(PEERS)/lib -lonnxruntime
