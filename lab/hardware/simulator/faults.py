"""The faults that the health checks find: at least one for each check, and some harmless look-alikes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from simulator import answers, fabric, kernel, system
from simulator.machine import Gpu, Machine

_GPU = 2
_PORT = 1
_XID = "NVRM: Xid (PCI:0000:5d:00): "
_JOB = "pid=4242, name=python3, "
_NIC = "mlx5_core 0000:3c:00.0 ens2np0: "
_OFF_THE_BUS = (
    f"{_XID}79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus.",
    "NVRM: GPU 0000:5d:00.0: GPU has fallen off the bus.",
)
_INFINIBAND = {"link_layer": "InfiniBand"}  # the lab has RoCE, so a fault of InfiniBand swaps the adapters first


@dataclass(frozen=True)
class Fault:
    """It logs lines, changes fields of GPU 2, port mlx5_1, all ports or the machine, or does something real."""

    description: str
    log: Sequence[str] = ()
    gpu: Mapping[str, object] = field(default_factory=dict)
    port: Mapping[str, object] = field(default_factory=dict)
    ports: Mapping[str, object] = field(default_factory=dict)
    machine: Mapping[str, object] = field(default_factory=dict)
    effect: Callable[[], None] | None = None

    def inject(self) -> None:
        machine = Machine.load()
        vars(machine.gpus[_GPU]).update(self.gpu)
        for port in machine.ports:
            vars(port).update(self.ports)
        vars(machine.ports[_PORT]).update(self.port)
        vars(machine).update(self.machine)
        kernel.log(*self.log)
        publish(machine)
        if self.effect:
            self.effect()

    def undo_on_gpu(self, machine: Machine) -> None:
        """A GPU counts its aggregate errors for life."""
        gpu = machine.gpus[_GPU]
        healthy = vars(Gpu(gpu.bus))
        vars(gpu).update({name: healthy[name] for name in self.gpu if name != "aggregate_uncorrectable"})


def publish(machine: Machine) -> None:
    machine.save()
    kernel.publish(machine)
    fabric.publish(machine)
    answers.publish(machine)


FAULTS = {
    "xid79": Fault("A GPU falls off the bus.", log=_OFF_THE_BUS, gpu={"lost": True}),
    "stuck-gpu": Fault("The same at each boot, until a power cycle.", log=_OFF_THE_BUS, gpu={"lost": True}),
    "bad-arithmetic": Fault("A GPU gives wrong results. Only a load test finds it.", gpu={"miscalculates": True}),
    "xid13": Fault(
        "A job's kernel reads out of range. The node is fine.",
        log=[f"{_XID}13, {_JOB}Graphics SM Warp Exception on (GPC 1, TPC 0, SM 0): Out Of Range Address"] * 3,
    ),
    "xid119": Fault(
        "A GPU's firmware stops answering.", log=[f"{_XID}119, {_JOB}Timeout after 6s of waiting for RPC response"]
    ),
    "xid-unlisted": Fault("An Xid that the table does not list.", log=[f"{_XID}999, {_JOB}Ch 00000008"]),
    "off-the-bus": Fault(
        "The same as xid79, with no Xid.", log=["NVRM: GPU 0000:5d:00.0: GPU has fallen off the bus."]
    ),
    "sxid": Fault(
        "A fatal NVSwitch error.",
        log=["nvidia-nvswitch0: SXid (PCI:0000:a1:00.0): 20034, Fatal, Link 7 LTSSM Fault Up"],
    ),
    "link-loss": Fault("A port loses its link once.", log=[f"{_NIC}Link down", f"{_NIC}Link up"]),
    "link-flap": Fault("A port's link comes and goes.", log=[f"{_NIC}Link down", f"{_NIC}Link up"] * 3),
    "pcie-fatal": Fault(
        "A fatal PCIe error.", log=["pcieport 0000:5a:01.0: AER: Uncorrected (Fatal) error received: 0000:5d:00.0"]
    ),
    "memory-error": Fault(
        "An uncorrected error in the host's memory.",
        log=["EDAC MC0: 1 UE memory read error on CPU_SrcID#0_MC#0_Chan#1_DIMM#0 (channel:1 slot:0 page:0x4a2f1)"],
    ),
    "lying-process": Fault(
        "Processes with alarming names crash. The node is fine.",
        log=[f"{name}[4242]: segfault at 0 ip 0 sp 0 error 4" for name in ("NVRM: Xid (PCI:", "EDAC MC0: 1 UE ")],
    ),
    "log-records-lost": Fault(
        "A flood overwrites records of the kernel log before they are read.",
        effect=partial(kernel.log, "eth9: renamed from veth0", overwritten=5000),
    ),
    "gpu-missing": Fault("The driver finds one GPU too few.", machine={"gpus": Machine().gpus[:-1]}),
    "ecc": Fault("An uncorrectable GPU memory error.", gpu={"volatile_uncorrectable": 1, "aggregate_uncorrectable": 1}),
    "old-ecc": Fault("GPU memory errors of long ago. The node is fine.", gpu={"aggregate_uncorrectable": 478}),
    "row-remap-pending": Fault("A row of GPU memory waits for a reset.", gpu={"remap_pending": True}),
    "row-remap-failed": Fault("A GPU has no spare rows left.", gpu={"remap_failed": True}),
    "retired-page": Fault("A page of GPU memory waits to be retired.", gpu={"retirement_pending": True}),
    "reset-required": Fault("The driver asks for a GPU reset.", gpu={"recovery_action": "Reset"}),
    "thermal-slowdown": Fault("A GPU overheats.", gpu={"slowdown": "hw_thermal_slowdown", "temperature_c": 93}),
    "power-brake": Fault("The power supply brakes a GPU.", gpu={"slowdown": "hw_power_brake_slowdown"}),
    "pcie-narrow": Fault("A busy GPU has half its PCIe lanes.", gpu={"pcie_width": 8, "utilization": 98}),
    "pcie-idle": Fault("An idle GPU narrows its link. The node is fine.", gpu={"pcie_width": 8}),
    "nvlink-down": Fault("A GPU loses two NVLinks.", gpu={"active_nvlinks": 16}),
    "fabric-unready": Fault("A GPU never joins the NVLink fabric.", gpu={"fabric_state": "In Progress"}),
    "fabric-unhealthy": Fault("A GPU's NVLink routes are unhealthy.", gpu={"fabric_health": "Unhealthy"}),
    "persistence-off": Fault("A GPU's persistence mode is off.", gpu={"persistence_mode": "Disabled"}),
    "ecc-off": Fault("A GPU's ECC is switched off.", gpu={"ecc_mode": "Disabled"}),
    "fabric-manager-stopped": Fault("Fabric Manager stops.", effect=partial(system.stop, "nvidia-fabricmanager")),
    "driver-mismatch": Fault("The driver is upgraded without a reboot.", machine={"library_matches_driver": False}),
    "driver-drift": Fault("The node runs another driver than the rest.", machine={"driver_version": "535.183.01"}),
    "nvidia-smi-hang": Fault("nvidia-smi never answers.", effect=partial(system.hang, "nvidia-smi")),
    "nvidia-smi-missing": Fault("nvidia-smi is not installed.", effect=partial(system.remove, "nvidia-smi")),
    "dcgm-fail": Fault("A GPU fails DCGM's diagnostic.", gpu={"passes_diagnostic": False}),
    "port-down": Fault("A port is down.", port={"state": "1: DOWN"}),
    "port-slow": Fault("A port trains at half its rate.", port={"rate_gbps": 200}),
    "port-errors": Fault(
        "An InfiniBand port's symbol errors keep growing.",
        ports=_INFINIBAND,
        effect=partial(system.count_up, fabric.port_folder(_PORT) / "counters/symbol_error", 200),
    ),
    "counter-full": Fault(
        "An InfiniBand port's error counter has stopped at its maximum.",
        ports=_INFINIBAND,
        port={"integrity_errors": 15},
    ),
    "no-subnet-manager": Fault("No manager configures the InfiniBand ports.", ports=_INFINIBAND | {"state": "2: INIT"}),
    "roce-address-lost": Fault("A RoCE port loses its IP address.", port={"has_address": False}),
    "roce-loss": Fault(
        "A RoCE port keeps losing packets.",
        effect=partial(system.count_up, fabric.port_folder(_PORT) / "hw_counters/packet_seq_err", 5000),
    ),
    "roce-pauses": Fault(
        "A switch keeps pausing a RoCE port. Ten minutes pass in each step, so that it shows at once.",
        effect=partial(system.count_up, fabric.ethtool_answer(_PORT), 600_000_000, "rx_prio3_pause_duration"),
    ),
    "roce-cable": Fault(
        "A RoCE port's symbol errors keep growing.",
        effect=partial(system.count_up, fabric.ethtool_answer(_PORT), 2000, "rx_symbol_err_phy"),
    ),
    "roce-pfc-off": Fault("A RoCE port has no priority flow control.", port={"has_pfc": False}),
    "roce-mtu": Fault("The RoCE ports have another MTU than those of the other nodes.", ports={"mtu": 1500}),
    "gpudirect-missing": Fault(
        "The proprietary driver runs without nvidia_peermem.", machine={"has_open_driver": False, "has_peermem": False}
    ),
    "peermem-unloaded": Fault("Only DMA-BUF is left for GPUDirect. The node is fine.", machine={"has_peermem": False}),
    "acs-on": Fault("The PCIe switches redirect all traffic to the CPU.", machine={"acs_control": 0x1D}),
    "iommu-on": Fault("The IOMMU translates for the GPUs and the adapters.", machine={"iommu_domain": "DMA-FQ"}),
    "cpus-missing": Fault("Half of the CPUs are offline.", machine={"cpus": 8}),
    "memory-missing": Fault("A memory module is not detected.", machine={"memory_mb": 3584}),
    "mount-missing": Fault("The scratch file system is not mounted.", effect=system.unmount_scratch),
    "mount-hung": Fault("The scratch file system never answers.", effect=system.hang_scratch),
    "disk-full": Fault("The scratch disk is full.", effect=system.fill_scratch),
    "clock-skew": Fault("The clock is seven minutes off.", machine={"clock_offset_s": 420.0}),
    "service-stopped": Fault("A required service stops.", effect=partial(system.stop, "nvidia-persistenced")),
    "site-check": Fault("The site's own check finds a failed power supply.", effect=system.fail_power_supply),
}
