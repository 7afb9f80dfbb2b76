"""Hadoop's own daemons on one machine: HDFS, and YARN with two nodes that have their own disks."""

import json
import os
import shutil
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener
from xml.sax.saxutils import escape

import pyspark

from integration.servers import ROOT, SERVICES, free_port, running, wait_for
from newsmill.pipeline.spark.java import find_java

SPARK_HOME = Path(pyspark.__file__).parent
JAVA_HOME = Path(find_java()).resolve().parents[1]
ENVIRONMENT = SERVICES / "environment/environment.tar.gz"
# The quick compiler alone, since these JVMs are short-lived and share two cores.
LIGHT_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
CONTAINER_MB = 2048
LOG4J = """
log4j.rootLogger=INFO,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.SimpleLayout
"""


def without_our_python(*mounts):
    """Give the start of a command that sees no interpreter, package or OpenMP of this machine's."""
    base, libraries = Path(sys.base_prefix), Path("/usr/lib")
    folders = [Path(sys.prefix).resolve(), ROOT / "lib", Path(os.__file__).parent]
    files = [Path(sys.executable).resolve(), *base.glob("lib/libpython3*")]
    files += [*libraries.glob("*/libgomp.so*"), *libraries.glob("*/libpython3*.so*")]
    binds = [*mounts, *(("/dev/null", file.resolve()) for file in files)]
    script = """
        while [ "$1" != -- ]; do mount --bind "$1" "$2"; shift 2; done; shift
        while [ "$1" != -- ]; do mount -t tmpfs none "$1"; shift; done; shift
        exec "$@"
    """
    pairs = [path for pair in binds for path in pair]
    return ["unshare", "--mount", "sh", "-ec", script, "_", *pairs, "--", *folders, "--"]


class Hadoop:
    def __init__(self, folder):
        self.folder, self.conf = folder, folder / "conf"
        self.address = f"hdfs://localhost:{free_port()}"
        self.private = folder / "disk"
        """A path at which each node has a folder of its own."""
        self.variables = {"HADOOP_CONF_DIR": str(self.conf)}
        self._hdfs_web, self._yarn_web = (f"localhost:{free_port()}" for _ in range(2))
        self.conf.mkdir()
        self.private.mkdir()
        (folder / "log4j.properties").write_text(LOG4J)
        self._write("core", {"fs.defaultFS": self.address, "hadoop.tmp.dir": folder / "tmp"})

    @contextmanager
    def hdfs(self):
        roles = ("address", "http.address", "ipc.address")
        self._write(
            "hdfs",
            {
                "dfs.namenode.http-address": self._hdfs_web,
                "dfs.replication": 1,
                **{f"dfs.datanode.{role}": f"localhost:{free_port()}" for role in roles},
            },
        )
        name_node = "hdfs.server.namenode.NameNode"
        with self._daemon("format", name_node, "-format") as formatting:
            assert formatting.wait() == 0, formatting.log.read_text()
        with (
            self._daemon("namenode", name_node) as names,
            self._daemon("datanode", "hdfs.server.datanode.DataNode") as data,
        ):
            state = f"{self._hdfs_web}/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState"
            wait_for(lambda: any(b["CapacityRemaining"] for b in _get(state)["beans"]), names, data)
            yield

    @contextmanager
    def yarn(self):
        shutil.copytree(SPARK_HOME / "jars", self.folder / "spark")
        self._write("yarn", self._yarn_properties())
        queue = "yarn.scheduler.capacity"
        self._write(
            "capacity-scheduler",
            {
                f"{queue}.root.queues": "default",
                f"{queue}.root.default.capacity": 100,
                f"{queue}.maximum-am-resource-percent": 1,
            },
        )
        with ExitStack() as stack:
            manager = "yarn.server.resourcemanager.ResourceManager"
            daemons = [stack.enter_context(self._daemon("resourcemanager", manager))]
            self.nodes = [stack.enter_context(self._node(number)) for number in (1, 2)]
            wait_for(
                lambda: self.ask("metrics")["clusterMetrics"]["activeNodes"] == 2,
                *daemons,
                *self.nodes,
            )
            yield

    def ask(self, path):
        """Ask YARN's REST interface."""
        return _get(f"{self._yarn_web}/ws/v1/cluster/{path}")

    def logs(self, application, stream):
        """Give what each of an application's containers printed, the driver's first."""
        paths = self.folder.glob(f"node-*/logs/{application}/*/{stream}")
        return [p.read_text(errors="replace") for p in sorted(paths, key=lambda p: p.parent.name)]

    def _yarn_properties(self):
        manager, node = "yarn.resourcemanager", "yarn.nodemanager"
        roles = ("", ".scheduler", ".resource-tracker", ".admin")
        return {
            **{f"{manager}{role}.address": f"localhost:{free_port()}" for role in roles},
            f"{manager}.webapp.address": self._yarn_web,
            f"{manager}.nodemanagers.heartbeat-interval-ms": 300,
            f"{manager}.connect.retry-interval.ms": 500,
            # By default a node refuses a disk that is 90% full, however much room is left.
            f"{node}.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
            f"{node}.hostname": "localhost",
            f"{node}.local-dirs": self.private / "local",
            f"{node}.log-dirs": self.private / "logs",
            # Two containers fill a node, so a driver and two executors never share one.
            f"{node}.resource.memory-mb": 2 * CONTAINER_MB,
            "yarn.scheduler.minimum-allocation-mb": CONTAINER_MB,
            f"{node}.container-monitor.enabled": "false",
            f"{node}.disk-health-checker.enable": "false",
            f"{node}.env-whitelist": "JAVA_HOME,PATH,LANG,TMPDIR,SPARK_LOCAL_IP,"
            "AWS_EC2_METADATA_DISABLED,NO_GCE_CHECK",
        }

    def _node(self, number):
        disk = self.folder / f"node-{number}"
        (disk / "tmp").mkdir(parents=True)
        ports = [
            f"-Dyarn.nodemanager.{role}.address=localhost:{free_port()}"
            for role in ("localizer", "webapp")
        ]
        return self._daemon(
            f"node-{number}",
            "yarn.server.nodemanager.NodeManager",
            *ports,
            "-Dfs.AbstractFileSystem.file.impl=QuickLocalFs",
            within=without_our_python((disk, self.private)),
        )

    def _daemon(self, name, main, *arguments, within=()):
        java = [JAVA_HOME / "bin/java", "-Xmx512m", *LIGHT_JVM.split()]
        java += ["--add-opens=java.base/java.lang=ALL-UNNAMED"]
        java += [f"-Dlog4j.configuration=file:{self.folder}/log4j.properties"]
        java += ["-cp", f"{self.conf}:{SERVICES}/hadoop/classes:{SERVICES}/hadoop/jars/*"]
        java += [f"org.apache.hadoop.{main}"]
        variables = {**os.environ, "JAVA_HOME": str(JAVA_HOME), "HADOOP_HOME": str(self.folder)}
        variables["TMPDIR"] = str(self.private / "tmp")
        log = self.folder / f"{name}.log"
        return running([*within, *java, *arguments], log, env=variables, cwd=self.folder)

    def _write(self, name, properties):
        entries = "".join(
            f"<property><name>{key}</name><value>{escape(str(value))}</value></property>\n"
            for key, value in properties.items()
        )
        file = f"{name}.xml" if "-" in name else f"{name}-site.xml"
        (self.conf / file).write_text(f"<configuration>\n{entries}</configuration>\n")


def _get(address):
    with build_opener(ProxyHandler({})).open(f"http://{address}", timeout=60) as answer:
        return json.load(answer)
