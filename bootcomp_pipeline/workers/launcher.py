"""`accelerate launch`, started in two thirds of the time."""

from bootcomp_pipeline.startup import importing

if __name__ == "__main__":
    with importing():
        from accelerate.commands.launch import main
    main()
