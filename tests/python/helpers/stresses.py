"""Programs that run some jobs under many threads, forks, Ctrl-C and exit.

Each follows code that defines JOBS, whose calls give values that can be compared, and prints True.
"""

START = """
        import os, random, signal, sys, threading, time, anydevice as ad
"""
THREADS = """
        from concurrent.futures import ThreadPoolExecutor
        # The first calls, which record and open devices, are among those that compete.
        with ThreadPoolExecutor(12) as pool:
            found = list(pool.map(lambda job: job(), JOBS * 40))
        print(found == [job() for job in JOBS] * 40)
"""
FORKS = """
        expected, done = [job() for job in JOBS], False
        def work(job):
            while not done:
                job()
        threads = [threading.Thread(target=work, args=[job]) for job in JOBS]
        for thread in threads:
            thread.start()
        statuses = set()
        for _ in range(40):
            if (child := os.fork()) == 0:
                signal.alarm(30)
                os._exit([job() for job in JOBS] != expected)
            statuses.add(os.waitpid(child, 0)[1])
        done = True
        print(statuses == {0} or statuses)
"""
EXIT = """
        def work(job):
            while True:
                job()
        for job in JOBS:
            threading.Thread(target=work, args=[job], daemon=True).start()
        time.sleep({})
        print(threading.active_count() == 1 + len(JOBS))
"""
INTERRUPTS = """
        expected, before = [job() for job in JOBS], os.listdir("/proc/self/fd")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        random.seed(0)
        for job in JOBS * 30:
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(2e-4, 3e-3))
                while True:
                    job()
            except KeyboardInterrupt:
                pass
        print([job() for job in JOBS] == expected and os.listdir("/proc/self/fd") == before)
"""
STRESSES = {
    "threads": THREADS,
    "forks": FORKS,
    "interrupts": INTERRUPTS,
    **{f"exit after {delay}": EXIT.format(delay) for delay in (0, 0.003, 0.06)},
}
