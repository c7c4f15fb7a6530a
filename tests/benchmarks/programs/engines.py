"""M/M/1 on another engine: engines.py ciw|cimba CUSTOMERS. It prints its seconds, once warm."""

import sys
import time

if sys.argv[1] == "ciw":
    import ciw

    def run(until):
        network = ciw.create_network(
            arrival_distributions=[ciw.dists.Exponential(1)],
            service_distributions=[ciw.dists.Exponential(1.25)],
            number_of_servers=[1],
        )
        ciw.Simulation(network).simulate_until_max_time(until)

else:
    import cimba

    class Queue(cimba.Model):
        gap: cimba.Input[float] = cimba.inputs.dist.exponential(mean=1)
        work: cimba.Input[float] = cimba.inputs.dist.exponential(mean=0.8)
        line: cimba.Container
        length: cimba.Output[float]

        @cimba.process
        def arrive(self):
            while True:
                cimba.hold(self.gap.next())
                self.line.put(1)

        @cimba.process
        def serve(self):
            while True:
                self.line.get(1)
                cimba.hold(self.work.next())

        @cimba.on_end
        def measure(self):
            self.length = self.line.mean_level()

    model = Queue()

    def run(until):
        cimba.Experiment(model, replications=1, window=cimba.Window(duration=until), seed=1).run()


run(100)
began = time.perf_counter()
run(float(sys.argv[2]))
print(time.perf_counter() - began)
